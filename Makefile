# `make` builds with what is installed. `make demo` and `make test` first install what is missing.
#
#   BUILD=dir          where everything goes (build)
#   NVCC=              build for the CPU alone; MPICC= leaves out halotile-mpi
#   CUDA_ARCHS="80 90" GPU generations to compile for; the last also gives PTX for newer ones
#   HDF5_PREFIX=dir    an HDF5 other than the one pkg-config finds
#   WERROR=1           warnings are errors
#   SANITIZE=1         AddressSanitizer, UBSan and assertions; SANITIZE=thread for ThreadSanitizer

BUILD ?= build

# Without root, scripts/setup.sh installs the compilers and libraries here.
CONDA ?= $(if $(wildcard .conda/build),$(CURDIR)/.conda)
ifneq ($(CONDA),)
export PATH := $(CONDA)/build/bin:$(CONDA)/test/bin:$(PATH)
CC := $(CONDA)/build/bin/gcc
PKG_CONFIG := $(CONDA)/build/bin/pkg-config
NVCC ?= $(wildcard $(CONDA)/cuda/bin/nvcc)
NVCC_CCBIN ?= $(CONDA)/cuda/bin/g++
MPICC ?=
endif

PKG_CONFIG ?= pkg-config
INSTALLED_NVCC := $(shell command -v nvcc || ls /usr/local/cuda/bin/nvcc 2>/dev/null)
NVCC ?= $(INSTALLED_NVCC)
MPICC ?= $(shell command -v mpicc)
CUDA_ARCHS ?= 75 80 90 100 120
PYTHON ?= .venv/bin/python
CFLAGS ?= -O2 -g -DNDEBUG
VERSION := $(shell sed -n 's/^\#define HALOTILE_VERSION "\(.*\)"/\1/p' src/halotile.h)

# GCC 16 is required. CUDA 13.0 rejects it as a host compiler, so machines with the CUDA toolkit
# may use GCC 13 or later, which calls C23 `c2x`.
MIN_GCC_VERSION := $(if $(INSTALLED_NVCC)$(NVCC),13,16)
CC_VERSION := $(firstword $(subst ., ,$(shell $(CC) -dumpversion)))
C_STANDARD := $(if $(filter 13,$(CC_VERSION)),c2x,c23)
export NVCC_CCBIN ?= $(shell for cxx in g++ g++-15 g++-14 g++-13 g++-12; do \
	[ "$$($$cxx -dumpversion 2>/dev/null | cut -d. -f1)" -le 15 ] 2>/dev/null && command -v $$cxx && break; done)
NVCC_CCBIN := $(NVCC_CCBIN)

PACKAGES := $(if $(HDF5_PREFIX),,hdf5) libdeflate libzstd liblz4 blosc liblzf libxxhash jansson libpng \
	libisal libtiff-4 expat
PACKAGE_CFLAGS := $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --silence-errors --cflags $(PACKAGES) proj))
PACKAGE_LIBS := -lhdf5_hl -laec -ldl $(shell $(PKG_CONFIG) --silence-errors --libs $(PACKAGES))
ifdef HDF5_PREFIX
PACKAGE_CFLAGS += -isystem $(HDF5_PREFIX)/include
PACKAGE_LIBS := $(HDF5_PREFIX)/lib/libhdf5_hl.so $(HDF5_PREFIX)/lib/libhdf5.so -Xlinker -rpath=$(HDF5_PREFIX)/lib \
	$(filter-out -lhdf5_hl,$(PACKAGE_LIBS))
endif

CUDA_HOME := $(if $(NVCC),$(abspath $(dir $(realpath $(shell command -v $(NVCC))))..))

# Contraction would fuse different operations on different hardware, and change the bits.
SOURCE_FLAGS := -std=$(C_STANDARD) -D_GNU_SOURCE -I. $(PACKAGE_CFLAGS) \
	$(if $(NVCC),-DHT_HAVE_CUDA -isystem $(CUDA_HOME)/include) -fopenmp
C_FLAGS := $(CFLAGS) $(SOURCE_FLAGS) -fPIC -fvisibility=hidden -MMD -MP \
	-ffp-contract=off -fno-math-errno -fno-trapping-math \
	-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla -Wno-missing-field-initializers $(if $(WERROR),-Werror)
CUDA_FLAGS := -std=c++20 -O3 -I. --fmad=false -MMD -MP -Xfatbin -compress-all \
	-Xcompiler -fPIC,-fvisibility=hidden,-ffp-contract=off,-Wall,-Wno-missing-field-initializers \
	$(foreach arch,$(CUDA_ARCHS),-gencode arch=compute_$(arch),code=sm_$(arch)) \
	-gencode arch=compute_$(lastword $(CUDA_ARCHS)),code=compute_$(lastword $(CUDA_ARCHS)) \
	$(if $(WERROR),-Werror all-warnings -Xcompiler -Werror) $(NVCCFLAGS)
LINK_FLAGS := $(LDFLAGS) -fopenmp -Wl,--as-needed
LIBS := $(PACKAGE_LIBS) -lm
ifdef SANITIZE
SANITIZER_FLAGS := -fsanitize=$(if $(filter thread,$(SANITIZE)),thread,address -fsanitize=undefined)
C_FLAGS += -O1 -UNDEBUG $(SANITIZER_FLAGS) -fno-sanitize-recover=all -fno-omit-frame-pointer
LINK_FLAGS += $(SANITIZER_FLAGS)
endif

# The vector kernels are compiled once for each instruction set, and chosen at run time.
ISAS := baseline $(if $(filter x86_64-%,$(shell $(CC) -dumpmachine)),avx2 avx512)
# Tracking variables through unrolled loops would double their compile time.
VECTOR_FLAGS := $(if $(SANITIZE)$(filter -O0,$(CFLAGS)),,-O3) $(if $(filter -g,$(CFLAGS)),-g1)
ISA_FLAGS_avx2 := -mavx2 -mfma -mf16c -mbmi2
ISA_FLAGS_avx512 := $(ISA_FLAGS_avx2) -mavx512f -mavx512vl -mavx512bw -mavx512dq -mprefer-vector-width=512

find = $(sort $(shell find $(1) -name '$(2)' 2>/dev/null))
objects = $(patsubst %,$(BUILD)/obj/%.o,$(1))
VECTOR_SOURCES := $(call find,kernels/cpu/vector,*.c)
LIBRARY_SOURCES := $(filter-out $(VECTOR_SOURCES) src/cli/% src/python/%,$(call find,src io kernels scheduler,*.c))
LIBRARY_OBJECTS := $(call objects,$(LIBRARY_SOURCES) $(foreach isa,$(ISAS),$(VECTOR_SOURCES:=.$(isa))))
CLI_OBJECTS := $(call objects,$(filter-out src/cli/main.c src/cli/mpi%.c,$(call find,src/cli,*.c)))
MPI_OBJECTS := $(call objects,$(call find,src/cli,mpi*.c))
PROGRAMS := $(BUILD)/halotile $(if $(MPICC),$(if $(MPI_OBJECTS),$(BUILD)/halotile-mpi))

# The static CUDA runtime finds the driver when first asked, so the program also runs without one.
ifneq ($(NVCC),)
LIBRARY_OBJECTS += $(call objects,$(call find,kernels,*.cu))
LIBS += -L$(CUDA_HOME)/lib64 -L$(CUDA_HOME)/lib -lcudart_static -lstdc++ -ldl -lrt
endif

.PHONY: all check-dependencies clean FORCE
all: $(PROGRAMS) $(BUILD)/libhalotile.a $(BUILD)/libhalotile.so
	@echo "HDF5: $(or $(HDF5_PREFIX),$$($(PKG_CONFIG) --modversion hdf5)); CUDA: $(or $(NVCC),no nvcc so CPU only); MPI: $(or $(MPICC),no mpicc so no halotile-mpi)"

check-dependencies:
	@[ "$(CC_VERSION)" -ge $(MIN_GCC_VERSION) ] || { echo "halotile needs GCC 16, but $(CC) is version $(CC_VERSION); set CC, as in: make CC=gcc-16"; exit 1; } >&2
	@$(PKG_CONFIG) --print-errors --exists $(PACKAGES) proj || { echo "halotile needs development packages. On Debian or Ubuntu:"; \
		echo "  sudo apt-get install $$(sed -n 's/^build //p' scripts/packages.txt)"; \
		echo "Without root: scripts/setup.sh build, or a conda environment from environment.yml"; exit 1; } >&2

# Rewritten only when the flags change, which then rebuilds what used them.
$(BUILD)/c.flags: flags = $(CC) $(C_FLAGS) $(LINK_FLAGS)
$(BUILD)/cuda.flags: flags = $(NVCC) $(CUDA_FLAGS)
$(BUILD)/c.flags $(BUILD)/cuda.flags: FORCE | check-dependencies
	@mkdir -p $(@D) && echo '$(flags)' | cmp -s - $@ || echo '$(flags)' >$@

# run LABEL,COMMAND: V=1 shows the command.
run = @mkdir -p $(@D); echo '$(if $(V),$(2),  $(1) $(@:$(BUILD)/obj/%.o=%))'; $(2)

# PROJ takes longer to load than a small job to run, so io/crs loads it on first use, by its soname.
PROJ_LIBRARY = $(shell objdump -p $$($(PKG_CONFIG) --variable=libdir proj)/libproj.so 2>/dev/null | sed -n 's/ *SONAME *//p')
$(BUILD)/obj/io/crs/library.c.o: private C_FLAGS += $(if $(PROJ_LIBRARY),-DHT_PROJ_LIBRARY=$(PROJ_LIBRARY)) \
	$(if $(PROJ_DATABASE),-DHT_PROJ_DATABASE=$(PROJ_DATABASE))

$(BUILD)/obj/%.c.o: %.c $(BUILD)/c.flags
	$(call run,CC,$(CC) $(C_FLAGS) -c $< -o $@)

define isa_rule
$$(BUILD)/obj/%.c.$(1).o: %.c $$(BUILD)/c.flags
	$$(call run,CC,$$(CC) $$(C_FLAGS) $$(VECTOR_FLAGS) $$(ISA_FLAGS_$(1)) -DHT_ISA=$(1) -c $$< -o $$@)
endef
$(foreach isa,$(ISAS),$(eval $(call isa_rule,$(isa))))

$(BUILD)/obj/%.cu.o: %.cu $(BUILD)/cuda.flags
	$(call run,NVCC,$(NVCC) $(CUDA_FLAGS) -c $< -o $@)

$(MPI_OBJECTS): $(BUILD)/obj/%.c.o: %.c $(BUILD)/c.flags
	$(call run,MPICC,$(MPICC) $(C_FLAGS) -c $< -o $@)

$(BUILD)/libhalotile.a: $(LIBRARY_OBJECTS)
	$(call run,AR,rm -f $@ && $(AR) qcs $@ $^)

$(BUILD)/libhalotile.so: $(LIBRARY_OBJECTS) src/exports.map
	$(call run,LINK,$(CC) -shared $(LINK_FLAGS) -Xlinker -soname=libhalotile.so.0 -z nodelete \
		-Xlinker --version-script=src/exports.map $(LIBRARY_OBJECTS) $(LIBS) -o $@)

$(BUILD)/halotile: $(call objects,src/cli/main.c) $(CLI_OBJECTS) $(BUILD)/libhalotile.a
	$(call run,LINK,$(CC) $(LINK_FLAGS) $^ $(LIBS) -o $@)

$(BUILD)/halotile-mpi: $(MPI_OBJECTS) $(CLI_OBJECTS) $(BUILD)/libhalotile.a
	$(call run,LINK,$(MPICC) $(LINK_FLAGS) $^ $(LIBS) -o $@)

clean:
	rm -rf $(BUILD)

include $(wildcard scripts/make/*.mk)
-include $(call find,$(BUILD)/obj,*.d)
.SECONDARY:
.DELETE_ON_ERROR:
