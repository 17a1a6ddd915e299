/* The CUDA backend apart from its arithmetic, which test_kernels.c covers. */
#include <dlfcn.h>
#include <malloc.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "kernels/graph/backend.h"
#include "kernels/graph/spec.h"

static const struct ht_backend *get_gpu_or_skip(void)
{
    const struct ht_backend *gpu = ht_get_gpu_backend();
    struct ht_error err = {};
    if (gpu && gpu->count_devices(&err) > 0)
        return gpu;
    if (gpu)
        assert_true(strlen(err.message) > 0);
    print_message("no GPU: %s\n", gpu ? err.message : "built without CUDA");
    skip();
    abort(); /* skip does not return, but is not declared so */
}

static struct ht_graph build_graph(struct ht_shape shape, struct ht_step step)
{
    const struct ht_graph_spec spec = {.step_count = 1, .steps = {step}};
    const struct ht_value_encoding encoding = {.dtype = HT_F32};
    struct ht_graph graph;
    struct ht_error err = {};
    assert_int_equal(ht_graph_build(&spec, shape, false, &encoding, 1, &graph, &err), HT_OK);
    return graph;
}

static struct ht_step make_gaussian(double sigma_y, double sigma_x)
{
    return (struct ht_step){.kind = HT_STEP_GAUSSIAN, .size = {sigma_y, sigma_x}};
}

static size_t get_array_bytes(struct ht_shape shape)
{
    return (size_t)ht_shape_count_elements(shape) * sizeof(float);
}

static struct ht_array_view generate_array(struct ht_shape shape, int seed)
{
    float *elements = malloc(get_array_bytes(shape));
    assert_non_null(elements);
    for (int64_t i = 0; i < ht_shape_count_elements(shape); i++)
        elements[i] = (float)((i + seed) * 7919 % 1009);
    return ht_view_make_dense(elements, HT_F32, ht_region_from_shape(shape));
}

/* Filters generate_array(shape, seed) as one band, and returns the status. */
static int filter_band(const struct ht_backend *backend, struct ht_step step, int seed,
                       struct ht_array_view output, struct ht_error *err)
{
    const struct ht_shape shape = ht_region_get_shape(output.region);
    struct ht_graph graph = build_graph(shape, step);
    const struct ht_array_view input = generate_array(shape, seed);
    const struct ht_work work = {.inputs = &input, .output = output};
    struct ht_conversion_counters counters = {};
    void *slot = nullptr;
    assert_int_equal(backend->open_slot(0, &graph, shape, &slot, err), HT_OK);
    assert_int_equal(backend->submit_band(slot, &work, err), HT_OK);
    const int status = backend->wait_for_band(slot, &counters, err);
    backend->close_slot(slot);
    free(input.data);
    ht_graph_release(&graph);
    return status;
}

static void assert_equal_to_cpu(struct ht_array_view actual, struct ht_step step, int seed)
{
    const struct ht_shape shape = ht_region_get_shape(actual.region);
    const struct ht_array_view expected = generate_array(shape, 2);
    assert_int_equal(filter_band(&ht_cpu_backend, step, seed, expected, &(struct ht_error){}),
                     HT_OK);
    assert_int_equal(memcmp(actual.data, expected.data, get_array_bytes(shape)), 0);
    free(expected.data);
}

static void check_gpu_band(struct ht_shape shape, struct ht_step step, bool is_pinned)
{
    const struct ht_backend *gpu = get_gpu_or_skip();
    const struct ht_array_view output = generate_array(shape, 1);
    if (is_pinned)
        assert_true(gpu->pin_memory(0, output.data, get_array_bytes(shape)));
    assert_int_equal(filter_band(gpu, step, 0, output, &(struct ht_error){}), HT_OK);
    assert_equal_to_cpu(output, step, 0);
    if (is_pinned)
        gpu->unpin_memory(output.data);
    free(output.data);
}

static bool has_primary_context(void)
{
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY);
    assert_non_null(driver);
    int (*get_state)(int device, unsigned *flags, int *is_active) =
        dlsym(driver, "cuDevicePrimaryCtxGetState");
    unsigned flags;
    int is_active;
    assert_int_equal(get_state(0, &flags, &is_active), 0);
    dlclose(driver);
    return is_active;
}

/* Must run first, while the process has no context. */
static void test_host_arrays_are_rejected_without_creating_a_context(void **)
{
    const struct ht_backend *gpu = get_gpu_or_skip();
    const struct ht_shape shape = {1, 4, 4};
    struct ht_graph graph = build_graph(shape, make_gaussian(1, 1));
    float elements[2][16] = {};
    const struct ht_array_view input =
        ht_view_make_dense(elements[0], HT_F32, ht_region_from_shape(shape));
    const struct ht_work work = {.inputs = &input,
                                 .output = ht_view_make_dense(elements[1], HT_F32, input.region)};
    struct ht_error err = {};
    assert_int_equal(gpu->describe_device(0, &(struct ht_device_info){}, &err), HT_OK);
    assert_int_equal(gpu->run_resident(&graph, &work, nullptr, nullptr, &err), HT_USAGE);
    void *slot = nullptr;
    assert_int_equal(gpu->open_slot(999, &graph, shape, &slot, &err), HT_FAILED);
    assert_false(has_primary_context());
    assert_int_equal(gpu->start_device(0, &err), HT_OK);
    assert_true(has_primary_context());
    ht_graph_release(&graph);
}

static void test_pinned_output_is_complete_after_wait(void **)
{
    check_gpu_band((struct ht_shape){1, 2100, 4099}, make_gaussian(8, 8), true);
}

/* A grid has at most 65535 blocks along y or z. */
static void test_shapes_exceed_grid_limits(void **)
{
    check_gpu_band((struct ht_shape){1, 4300007, 2}, make_gaussian(0.5, 0.5), false);
    check_gpu_band((struct ht_shape){1, 8500003, 1}, make_gaussian(0.5, 9), false);
    check_gpu_band((struct ht_shape){70001, 3, 2}, make_gaussian(9, 9), false);
}

static void test_long_rows_are_reshaped(void **)
{
    check_gpu_band((struct ht_shape){2, 3, 150001}, make_gaussian(0, 2), false);
    check_gpu_band((struct ht_shape){1, 2, 200003}, make_gaussian(0, 30), false);
}

static void test_out_of_memory_leaves_the_gpu_usable(void **)
{
    const struct ht_backend *gpu = get_gpu_or_skip();
    const struct ht_shape shape = {1, 1 << 22, 1 << 22};
    struct ht_graph graph = build_graph(shape, make_gaussian(1, 1));
    struct ht_error err = {};
    void *slot = nullptr;
    assert_int_equal(gpu->open_slot(0, &graph, shape, &slot, &err), HT_FAILED);
    assert_non_null(strstr(err.message, "--memory"));
    ht_graph_release(&graph);
    check_gpu_band((struct ht_shape){1, 40, 50}, make_gaussian(1, 1), false);
}

static void test_error_names_an_absent_gpu(void **)
{
    struct ht_error err = {};
    assert_int_equal(get_gpu_or_skip()->start_device(999, &err), HT_FAILED);
    assert_non_null(strstr(err.message, "cuda:999"));
}

#ifdef HT_HAVE_CUDA
#include <cuda_runtime_api.h>

/* The linker's --wrap redirects the backend's calls here, to simulate other GPUs and errors. */
static bool hides_memory_pools;
static cudaError_t injected_wait_error;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): --wrap sets the names. */
typeof(cudaDeviceGetAttribute) __real_cudaDeviceGetAttribute, __wrap_cudaDeviceGetAttribute;
typeof(cudaMallocFromPoolAsync) __real_cudaMallocFromPoolAsync, __wrap_cudaMallocFromPoolAsync;
typeof(cudaEventSynchronize) __real_cudaEventSynchronize, __wrap_cudaEventSynchronize;

cudaError_t __wrap_cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attribute, int device)
{
    const cudaError_t error = __real_cudaDeviceGetAttribute(value, attribute, device);
    if (hides_memory_pools && attribute == cudaDevAttrMemoryPoolsSupported)
        *value = 0;
    return error;
}

cudaError_t __wrap_cudaMallocFromPoolAsync(void **data, size_t bytes, cudaMemPool_t pool,
                                           cudaStream_t stream)
{
    return hides_memory_pools ? cudaErrorNotSupported
                              : __real_cudaMallocFromPoolAsync(data, bytes, pool, stream);
}

cudaError_t __wrap_cudaEventSynchronize(cudaEvent_t event)
{
    const cudaError_t error = __real_cudaEventSynchronize(event);
    return injected_wait_error ? injected_wait_error : error;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static const struct ht_shape image_shape = {1, 301, 517};

/* Both steps have weights that are too large for their kernel's parameters. */
static struct ht_step make_uploaded_step(bool is_mask)
{
    static double weights[21 * 60];
    for (int i = 0; i < HT_COUNT(weights); i++)
        weights[i] = i % 7;
    return is_mask ? (struct ht_step){.kind = HT_STEP_MASK, .mask = {weights, 21, 60}}
                   : make_gaussian(300, 130);
}

struct capture {
    cudaStream_t stream;
    cudaGraph_t graph;
    struct ht_array_view d_input, d_output;
    struct ht_error err;
};

/* Captures one call, and overwrites its freed weights. The capture must survive a rejection. */
static int capture_step(struct capture *capture, struct ht_step step,
                        struct ht_conversion_counters *counters)
{
    const struct ht_backend *gpu = get_gpu_or_skip();
    const struct ht_array_view view =
        ht_view_make_dense(nullptr, HT_F32, ht_region_from_shape(image_shape));
    *capture = (struct capture){.d_input = view, .d_output = view};
    assert_false(cudaMalloc(&capture->d_input.data, get_array_bytes(image_shape)));
    assert_false(cudaMalloc(&capture->d_output.data, get_array_bytes(image_shape)));
    assert_false(cudaStreamCreate(&capture->stream));
    struct ht_graph graph = build_graph(image_shape, step);
    const struct ht_work work = {.inputs = &capture->d_input, .output = capture->d_output};
    assert_false(cudaStreamBeginCapture(capture->stream, cudaStreamCaptureModeGlobal));
    const int status = gpu->run_resident(&graph, &work, capture->stream, counters, &capture->err);
    assert_false(cudaStreamEndCapture(capture->stream, &capture->graph));
    mallopt(M_PERTURB, 0x7e);
    ht_graph_release(&graph);
    mallopt(M_PERTURB, 0);
    return status;
}

static void release_capture(const struct capture *capture)
{
    assert_false(cudaGraphDestroy(capture->graph));
    assert_false(cudaStreamDestroy(capture->stream));
    assert_false(cudaFree(capture->d_output.data));
    assert_false(cudaFree(capture->d_input.data));
}

static void test_captured_call_replays_after_its_weights_are_freed(void **)
{
    const size_t bytes = get_array_bytes(image_shape);
    for (int is_mask = 0; is_mask < 2; is_mask++) {
        struct capture capture;
        cudaGraphExec_t executable;
        assert_int_equal(capture_step(&capture, make_uploaded_step(is_mask), nullptr), HT_OK);
        assert_false(cudaGraphInstantiateWithFlags(&executable, capture.graph, 0));
        for (int seed = 0; seed < 3; seed++) {
            const struct ht_array_view array = generate_array(image_shape, seed);
            assert_false(cudaMemcpy(capture.d_input.data, array.data, bytes, cudaMemcpyDefault));
            assert_false(cudaGraphLaunch(executable, capture.stream));
            assert_false(cudaStreamSynchronize(capture.stream));
            assert_false(cudaMemcpy(array.data, capture.d_output.data, bytes, cudaMemcpyDefault));
            assert_equal_to_cpu(array, make_uploaded_step(is_mask), seed);
            free(array.data);
        }
        assert_false(cudaGraphExecDestroy(executable));
        release_capture(&capture);
    }
}

static void check_capture_is_rejected(struct ht_conversion_counters *counters, const char *cause)
{
    struct capture capture;
    assert_int_equal(capture_step(&capture, make_gaussian(1, 1), counters), HT_USAGE);
    assert_non_null(strstr(capture.err.message, "CUDA graph"));
    assert_non_null(strstr(capture.err.message, cause));
    size_t node_count;
    assert_false(cudaGraphGetNodes(capture.graph, nullptr, &node_count));
    assert_int_equal(node_count, 0);
    release_capture(&capture);
}

static void test_capture_rejects_a_call_that_returns_counters(void **)
{
    check_capture_is_rejected(&(struct ht_conversion_counters){}, "missing values");
}

static void test_gpu_without_memory_pools_computes_bands(void **)
{
    hides_memory_pools = true;
    check_gpu_band(image_shape, make_uploaded_step(false), false);
    check_gpu_band(image_shape, make_uploaded_step(true), false);
    check_gpu_band(image_shape, (struct ht_step){.kind = HT_STEP_BOX, .size = {281, 301}}, false);
    check_capture_is_rejected(nullptr, "memory pools");
    hides_memory_pools = false;
}

/* Must run last, because the backend stays unusable. */
static void test_only_sticky_errors_are_fatal(void **)
{
    const struct ht_backend *gpu = get_gpu_or_skip();
    const struct ht_array_view output = generate_array(image_shape, 0);
    for (int is_sticky = 0; is_sticky < 2; is_sticky++) {
        injected_wait_error = is_sticky ? cudaErrorIllegalAddress : cudaErrorMemoryAllocation;
        struct ht_error err = {};
        assert_int_equal(filter_band(gpu, make_gaussian(1, 1), 0, output, &err), HT_FAILED);
        assert_int_equal(strstr(err.message, "until the process restarts") != nullptr, is_sticky);
        assert_int_equal(gpu->has_fatal_error(), is_sticky);
        assert_int_equal(gpu->count_devices(&err) == 0, is_sticky);
    }
    free(output.data);
}

#define RUNTIME_TEST(function) cmocka_unit_test(function)
#else
static void skip_without_cuda(void **)
{
    skip();
}

#define RUNTIME_TEST(function) {.name = #function, .test_func = skip_without_cuda}
#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_host_arrays_are_rejected_without_creating_a_context),
        cmocka_unit_test(test_pinned_output_is_complete_after_wait),
        cmocka_unit_test(test_shapes_exceed_grid_limits),
        cmocka_unit_test(test_long_rows_are_reshaped),
        cmocka_unit_test(test_out_of_memory_leaves_the_gpu_usable),
        cmocka_unit_test(test_error_names_an_absent_gpu),
        RUNTIME_TEST(test_captured_call_replays_after_its_weights_are_freed),
        RUNTIME_TEST(test_capture_rejects_a_call_that_returns_counters),
        RUNTIME_TEST(test_gpu_without_memory_pools_computes_bands),
        RUNTIME_TEST(test_only_sticky_errors_are_fatal)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
