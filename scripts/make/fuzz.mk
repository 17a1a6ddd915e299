# `make fuzz` runs each libFuzzer target of tests/fuzz for FUZZ_SECONDS, under ASan and UBSan.
# Inputs that fail are left in $(BUILD)/fuzz. FUZZ_SEED=0 picks a new seed for each run.
FUZZ_SECONDS ?= 60
FUZZ_SEED ?= 0
FUZZ_TARGETS := $(basename $(notdir $(wildcard tests/fuzz/*.c)))
FUZZ_BUILD := $(BUILD)/fuzz

$(BUILD)/fuzzer-%: $(BUILD)/obj/tests/fuzz/%.c.o $(call objects,$(call find,kernels/core io/util io/codec,*.c))
	$(call run,LINK,$(CC) $(LINK_FLAGS) -fsanitize=fuzzer $^ $(LIBS) -o $@)
$(BUILD)/fuzzer-weights: $(call objects,io/weights/parse.c)
$(BUILD)/fuzzer-btree: $(call objects,io/hdf5/read/btree.c io/chunk/grid.c)
$(BUILD)/fuzzer-expression $(BUILD)/fuzzer-tiff $(BUILD)/fuzzer-zarr: $(BUILD)/libhalotile.a
$(BUILD)/fuzzer-expression: LIBS += -Wl,--wrap=ht_load_argument_weights

.PHONY: fuzz
fuzz:
	@scripts/setup.sh build sanitize
	@$(MAKE) --no-print-directory $(JOBS) BUILD=$(FUZZ_BUILD) CC=clang-22 NVCC= WERROR= SANITIZE=1 \
		CFLAGS='-g -w -fsanitize=fuzzer-no-link' $(FUZZ_TARGETS:%=$(FUZZ_BUILD)/fuzzer-%)
	@for target in $(FUZZ_TARGETS); do \
		mkdir -p $(FUZZ_BUILD)/corpus-$$target; \
		$(FUZZ_BUILD)/fuzzer-$$target -max_total_time=$(FUZZ_SECONDS) -seed=$(FUZZ_SEED) -max_len=8192 \
			-use_value_profile=1 -verbosity=0 -print_final_stats=1 -artifact_prefix=$(FUZZ_BUILD)/ \
			$$(ls tests/fuzz/$$target.dict 2>/dev/null | sed 's/^/-dict=/') $(FUZZ_BUILD)/corpus-$$target || exit; \
	done
