# Stages the Python package, so that PYTHONPATH=build/python needs no install. A wheel holds the same
# files and the launcher.
PYTHON_FILES := $(call find,src/python/halotile,*.py) src/python/halotile/py.typed
PACKAGE := $(BUILD)/python/halotile
STAGED_PYTHON := $(PYTHON_FILES:src/%=$(BUILD)/%) $(PACKAGE)/libhalotile.so.0 $(PACKAGE)/halotile

$(BUILD)/python/%: src/python/%
	@install -D -m 644 $< $@

$(PACKAGE)/libhalotile.so.0: $(BUILD)/libhalotile.so
	@mkdir -p $(@D) && ln -f $< $@

# This command uses the package's library, so that a wheel holds the kernels once.
$(PACKAGE)/halotile: $(call objects,src/cli/main.c) $(CLI_OBJECTS) $(PACKAGE)/libhalotile.so.0
	$(call run,LINK,$(CC) -Xlinker -rpath=\$$ORIGIN $(LINK_FLAGS) $^ $(PACKAGE_LIBS) -lm -o $@)

$(BUILD)/launcher: $(call objects,src/python/launcher.c)
	$(call run,LINK,$(CC) $(LDFLAGS) $^ -o $@)

.PHONY: python wheel
all python: $(STAGED_PYTHON) $(BUILD)/launcher

wheel:
	@CUDA_ARCHS='$(CUDA_ARCHS)' scripts/wheel/build.sh $(BUILD)
