# docs/performance.md says what each of these measures. ARGS goes to the script.
.PHONY: bench-files bench-sweep bench-kernels bench-arrays bench-scaling

bench-files: all $(BUILD)/parallel_copy
	$(PYTHON) scripts/bench/files.py --build $(BUILD) $(ARGS)

bench-sweep: all $(BUILD)/call_library
	$(PYTHON) scripts/bench/sweep.py --build $(BUILD) $(ARGS)

# Needs a GPU, NPP, and CuPy in $(PYTHON).
bench-kernels: $(BUILD)/bench_kernels.so
	$(PYTHON) scripts/bench/kernels.py --library $< $(ARGS)

bench-arrays: all
	PYTHONPATH=$(BUILD)/python $(PYTHON) scripts/bench/arrays.py $(ARGS)

bench-scaling: $(BUILD)/bench_scaling
	$<

$(BUILD)/parallel_copy: $(call objects,scripts/bench/parallel_copy.c)
	$(call run,LINK,$(CC) $(LINK_FLAGS) $^ -o $@)

$(BUILD)/call_library: $(call objects,scripts/bench/call_library.c) $(BUILD)/libhalotile.so
	@ln -sf libhalotile.so $(BUILD)/libhalotile.so.0
	$(call run,LINK,$(CC) $(LINK_FLAGS) $^ -Xlinker -rpath=\$$ORIGIN -o $@)

$(BUILD)/bench_kernels.so: $(call objects,scripts/bench/kernels.c) $(BUILD)/libhalotile.a
	$(call run,LINK,$(CC) -shared -z defs $(LINK_FLAGS) -Xlinker --whole-archive $^ -Xlinker --no-whole-archive $(LIBS) -o $@)

$(BUILD)/bench_scaling: $(call objects,scripts/bench/scaling.c) $(BUILD)/tests/libsupport.a $(BUILD)/libhalotile.a
	$(call run,LINK,$(CC) $(LINK_FLAGS) $^ $(LIBS) -o $@)

# OLD_BUILD is the build directory of the commit to compare with.
.PHONY: bench-regression
bench-regression: all
	$(PYTHON) scripts/bench/regression.py $(OLD_BUILD) $(BUILD) $(ARGS)
