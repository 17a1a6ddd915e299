# make install [PREFIX=/usr/local] [DESTDIR=stage], make uninstall, make dist
PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
DATADIR ?= $(PREFIX)/share
OBJCOPY ?= objcopy

STAGE := $(BUILD)/install
bin = "$(DESTDIR)$(BINDIR)"
lib = "$(DESTDIR)$(LIBDIR)"
header = "$(DESTDIR)$(INCLUDEDIR)"/halotile.h
man = "$(DESTDIR)$(DATADIR)"/man/man1
completions = "$(DESTDIR)$(DATADIR)"/bash-completion/completions
templates = "$(DESTDIR)$(DATADIR)"/halotile/slurm

# Merged into one object, the library can hide its inner names from the program that links it. The
# "unique" symbols that CUDA's C++ headers leave cannot be hidden, so they take the prefix instead.
$(STAGE)/halotile.o: $(LIBRARY_OBJECTS)
	$(call run,MERGE,$(LD) -r -d --force-group-allocation $^ -o $@)
	@nm $@ | sed -n 's/.* u \(.*\)/\1 halotile_\1/p' >$@.renames
	@$(OBJCOPY) --redefine-syms=$@.renames --wildcard --keep-global-symbol='halotile_*' $@

$(STAGE)/libhalotile.a: $(STAGE)/halotile.o
	$(call run,AR,rm -f $@ && $(AR) qcs $@ $^)

$(STAGE)/help.%: $(BUILD)/halotile
	$(call run,HELP,$< --help=$* >$@)

empty :=
pc_path = $(subst $(empty) ,\ ,$(1))
define PKG_CONFIG_FILE
prefix=$(call pc_path,$(PREFIX))
libdir=$(call pc_path,$(subst $(PREFIX)/,$${prefix}/,$(LIBDIR)))
includedir=$(call pc_path,$(subst $(PREFIX)/,$${prefix}/,$(INCLUDEDIR)))

Name: halotile
Description: Filters for matrices too large for memory
Version: $(VERSION)
Cflags: -I$${includedir}
Libs: -L$${libdir} -lhalotile
Libs.private: $(LIBS) -fopenmp
endef

.PHONY: install uninstall dist
install: export HALOTILE_PC = $(PKG_CONFIG_FILE)
install: all $(STAGE)/libhalotile.a $(STAGE)/help.man $(STAGE)/help.bash
	install -D -t $(bin) $(PROGRAMS)
	install -D -m 644 src/halotile.h $(header)
	install -D -m 644 -t $(lib) $(STAGE)/libhalotile.a
	install $(BUILD)/libhalotile.so $(lib)/libhalotile.so.$(VERSION)
	ln -sf libhalotile.so.$(VERSION) $(lib)/libhalotile.so.0
	ln -sf libhalotile.so.0 $(lib)/libhalotile.so
	printf '%s\n' "$$HALOTILE_PC" | install -D -m 644 /dev/stdin $(lib)/pkgconfig/halotile.pc
	install -D -m 644 $(STAGE)/help.man $(man)/halotile.1
	ln -sf halotile.1 $(man)/halotile-mpi.1
	install -D -m 644 $(STAGE)/help.bash $(completions)/halotile
	ln -sf halotile $(completions)/halotile-mpi
	install -D -t $(templates) scripts/slurm/*

uninstall:
	rm -f $(bin)/halotile $(bin)/halotile-mpi $(header) $(lib)/pkgconfig/halotile.pc \
		$(addprefix $(lib)/libhalotile.,a so so.0 so.$(VERSION)) \
		$(man)/halotile.1 $(man)/halotile-mpi.1 $(completions)/halotile $(completions)/halotile-mpi \
		$(addprefix $(templates)/,$(notdir $(wildcard scripts/slurm/*)))

# The archive holds the last commit.
dist:
	@mkdir -p $(BUILD)
	git archive --prefix=halotile-$(VERSION)/ -o $(BUILD)/halotile-$(VERSION).tar.gz HEAD
