# Each tests/c/test_NAME.c is a cmocka program, linked with what it uses of tests/c/support.
C_TESTS := $(patsubst tests/c/%.c,$(BUILD)/tests/%,$(wildcard tests/c/test_*.c))

$(BUILD)/tests/libsupport.a: $(call objects,$(call find,tests/c/support,*.c))
	$(call run,AR,rm -f $@ && $(AR) qcs $@ $^)

$(BUILD)/tests/test_%: $(BUILD)/obj/tests/c/test_%.c.o $(BUILD)/tests/libsupport.a $(BUILD)/libhalotile.a
	$(call run,LINK,$(CC) $(LINK_FLAGS) $^ $(LIBS) -lcmocka -o $@)

# test_cuda intercepts these calls to simulate a GPU without memory pools, and sticky errors.
WRAPPED_CUDA_CALLS := cudaDeviceGetAttribute cudaMallocFromPoolAsync cudaEventSynchronize
$(BUILD)/tests/test_cuda: LIBS += $(if $(NVCC),$(WRAPPED_CUDA_CALLS:%=-Xlinker --wrap=%))

.PHONY: c-tests c-objects
c-tests: $(C_TESTS)
# Compiles the C tests and benchmarks without linking them.
c-objects: $(call objects,$(call find,tests/c scripts/bench,*.c))

# Installing packages changes what make finds, so each build is a recursive make.
JOBS = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))
SANITIZED := $(BUILD)/sanitized

.PHONY: demo test
demo:
	@scripts/setup.sh build
	@$(MAKE) --no-print-directory $(JOBS) all
	@scripts/demo.sh $(BUILD)

test:
	@scripts/setup.sh build test python
	@$(MAKE) --no-print-directory $(JOBS) all c-tests
	@$(MAKE) --no-print-directory $(JOBS) BUILD=$(SANITIZED) SANITIZE=1 NVCC= c-tests
	@HALOTILE_BUILD=$(BUILD) $(PYTHON) tests/run.py $(C_TESTS) $(C_TESTS:$(BUILD)/%=$(SANITIZED)/%) tests/python

# `make test-io` and the like run only the tests of one source directory, without sanitizers.
test-%: all c-tests
	@HALOTILE_BUILD=$(BUILD) $(PYTHON) tests/run.py --directory $*

# ThreadSanitizer needs an OpenMP runtime that reports its synchronization: LLVM's, with Archer.
THREAD_SANITIZED := $(BUILD)/thread-sanitized
THREAD_TESTS := $(addprefix $(THREAD_SANITIZED)/tests/test_,pipeline pipeline_outputs dispatcher chunk_store api)
.PHONY: test-threads
test-threads:
	@scripts/setup.sh build test sanitize python
	@$(MAKE) --no-print-directory $(JOBS) BUILD=$(THREAD_SANITIZED) CC=clang-22 NVCC= WERROR= \
		SANITIZE=thread CFLAGS='-g1 -w' $(THREAD_TESTS)
	@TSAN_OPTIONS=ignore_noninstrumented_modules=1 OMP_TOOL_LIBRARIES=$$(clang-22 -print-file-name=libarcher.so) \
		$(PYTHON) tests/run.py $(THREAD_TESTS)
