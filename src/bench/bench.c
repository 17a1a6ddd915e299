#include "src/bench/bench.h"

#include <omp.h>
#include <string.h>

#include "scheduler/device/devices.h"
#include "src/bench/case.h"

#ifdef HT_HAVE_CUDA
#define WITH_CUDA(name) name
#else
#define WITH_CUDA(name) nullptr
#endif

enum { MAX_VARIANTS = 6, MAX_SIZES = 3, MAX_SIDE = 16384, VOLUME_FRAMES = 64 };

struct benchmark {
    const char *name, *title;
    int sides[MAX_SIZES];
    bool varies_blocks, has_frames;
    struct ht_variant variants[MAX_VARIANTS];
};

static const struct benchmark BENCHMARKS[] = {
    {.name = "convolution",
     .title = "separable convolution, 17 x 17 random taps, zero edges",
     .sides = {2048, 4096, 8192},
     .variants = {{"serial CPU", HT_BENCH_CONVOLUTION, false, ht_convolve_serial},
                  {"global memory", HT_BENCH_CONVOLUTION, true, WITH_CUDA(ht_convolve_global)},
                  {"shared memory", HT_BENCH_CONVOLUTION, true, WITH_CUDA(ht_convolve_shared)},
                  {"fused", HT_BENCH_CONVOLUTION, true, ht_run_gpu_backend}}},
    {.name = "blocks",
     .title = "the two-pass convolutions against the size of a thread block",
     .sides = {4096},
     .varies_blocks = true,
     .variants = {{"global memory", HT_BENCH_CONVOLUTION, true, WITH_CUDA(ht_convolve_global)},
                  {"shared memory", HT_BENCH_CONVOLUTION, true, WITH_CUDA(ht_convolve_shared)}}},
    {.name = "blur",
     .title = "a 3 x 3 mean on one CPU core",
     .sides = {4096},
     .variants = {{"two full passes", HT_BENCH_BLUR, false, ht_blur_two_passes},
                  {"three-row buffer", HT_BENCH_BLUR, false, ht_blur_three_rows},
                  {"sliding window", HT_BENCH_BLUR, false, ht_run_cpu_backend}}},
    {.name = "addition",
     .title = "vector addition on the GPU",
     .sides = {8192},
     .variants = {{"two inputs", HT_BENCH_ADD_TWO, true, WITH_CUDA(ht_add_elementwise)},
                  {"four inputs", HT_BENCH_ADD_FOUR, true, WITH_CUDA(ht_add_elementwise)},
                  {"four inputs, coarsened", HT_BENCH_ADD_FOUR, true, ht_run_gpu_backend}}},
    {.name = "volume",
     .title = "a Gaussian of sigma 2 on a volume, on one CPU core and on the GPU",
     .sides = {512},
     .has_frames = true,
     .variants = {{"CPU, frame by frame", HT_BENCH_FRAMES, false, ht_run_cpu_backend},
                  {"GPU, frame by frame", HT_BENCH_FRAMES, true, ht_run_gpu_backend},
                  {"CPU, z alone", HT_BENCH_DEPTH, false, ht_run_cpu_backend},
                  {"GPU, z alone", HT_BENCH_DEPTH, true, ht_run_gpu_backend},
                  {"CPU, three axes", HT_BENCH_VOLUME, false, ht_run_cpu_backend},
                  {"GPU, three axes", HT_BENCH_VOLUME, true, ht_run_gpu_backend}}},
};

static const struct ht_thread_block DEFAULT_BLOCK = {32, 8};
static const struct ht_thread_block BLOCKS[] = {{8, 4},  {8, 8},   {16, 8},
                                                {32, 8}, {32, 16}, {32, 32}};

/* One benchmark at one size. */
struct table {
    const struct benchmark *benchmark;
    const struct ht_gpu_memory *gpu; /* nullptr where there is none */
    bool uses_cpu;
    int threads;
    struct ht_error *err;
    json_t *rows;

    struct ht_shape shape;
    struct ht_benchmark_case *current_case;
    enum ht_benchmark_kind case_kind;
    double first_rate; /* in bytes a second */
};

static int add_row(struct table *table, const struct ht_variant *variant,
                   struct ht_thread_block block)
{
    double seconds = 0;
    const int rc =
        ht_benchmark_time_variant(table->current_case, variant, block, &seconds, table->err);
    if (rc != HT_OK)
        return rc;
    const double rate = ht_benchmark_get_bytes(table->current_case) / seconds;
    if (table->first_rate == 0)
        table->first_rate = rate;
    const int frames = (int)table->shape.frames, rows = (int)table->shape.rows,
              cols = (int)table->shape.cols;
    json_t *size = table->benchmark->has_frames ? json_sprintf("%dx%dx%d", frames, rows, cols)
                                                : json_sprintf("%dx%d", rows, cols);
    json_t *row = json_pack("[sofff]", variant->name, size, seconds * 1e3, rate / 1e9,
                            rate / table->first_rate);
    if (table->benchmark->varies_blocks)
        json_array_insert_new(row, 2, json_integer(block.rows * block.cols));
    return json_array_append_new(table->rows, row) ? ht_fail_out_of_memory(table->err) : HT_OK;
}

static int add_variant(struct table *table, const struct ht_variant *variant)
{
    int rc = HT_OK;
    if (!table->current_case || table->case_kind != variant->case_kind) {
        ht_benchmark_close(table->current_case);
        table->case_kind = variant->case_kind;
        rc = ht_benchmark_open(variant->case_kind, table->shape, table->gpu, table->threads,
                               &table->current_case, table->err);
    }
    const bool varies = table->benchmark->varies_blocks;
    for (int i = 0; rc == HT_OK && i < (varies ? HT_COUNT(BLOCKS) : 1); i++)
        rc = add_row(table, variant, varies ? BLOCKS[i] : DEFAULT_BLOCK);
    return rc;
}

static int add_size(struct table table, int64_t rows, int64_t cols)
{
    const int64_t max_frames = table.benchmark->has_frames ? VOLUME_FRAMES : 1;
    table.shape = (struct ht_shape){
        ht_min(max_frames, (int64_t)MAX_SIDE * MAX_SIDE / (rows * cols)), rows, cols};
    const struct ht_variant *variants = table.benchmark->variants;
    int rc = HT_OK;
    for (int i = 0; rc == HT_OK && i < MAX_VARIANTS && variants[i].name; i++)
        if (variants[i].on_gpu ? table.gpu != nullptr : table.uses_cpu)
            rc = add_variant(&table, &variants[i]);
    ht_benchmark_close(table.current_case);
    return rc;
}

static bool needs_gpu(const struct benchmark *benchmark)
{
    for (int i = 0; i < MAX_VARIANTS; i++)
        if (benchmark->variants[i].on_gpu)
            return true;
    return false;
}

static json_t *describe_table(const struct table *table)
{
    const struct benchmark *benchmark = table->benchmark;
    json_t *columns = json_pack("[sssss]", "variant", "size", "ms", "GB/s", "speed-up");
    if (benchmark->varies_blocks)
        json_array_insert_new(columns, 2, json_string("threads"));
    const bool is_partial = needs_gpu(benchmark) && !table->gpu;
    return json_pack("{ss ss so so ss*}", "name", benchmark->name, "title", benchmark->title,
                     "columns", columns, "rows", table->rows, "note",
                     is_partial ? "There is no GPU to use, so its variants are left out."
                                : nullptr);
}

/* Without --devices, the variants of the CPU and of any first GPU run. */
static int select_devices(const char *names, struct table *table)
{
    const struct ht_gpu_partition all_gpus = {ht_get_gpu_backend(), 0, 1};
    struct ht_device_list list = {};
    if (!names && needs_gpu(table->benchmark))
        ht_resolve_devices("cuda:0", all_gpus, &list, &(struct ht_error){});
    if (names && ht_resolve_devices(names, all_gpus, &list, table->err) != HT_OK)
        return ht_get_status(table->err);
    table->uses_cpu = !names || list.count > list.gpu_count;
    for (int i = 0; i < list.count; i++)
        if (list.devices[i].is_gpu && list.devices[i].index == 0)
            table->gpu = WITH_CUDA(&ht_cuda_memory);
        else if (list.devices[i].is_gpu)
            return ht_fail(
                table->err, HT_USAGE,
                "bench times cuda:0 only, not %s; select a GPU with CUDA_VISIBLE_DEVICES",
                list.devices[i].name);
    return HT_OK;
}

static int run_benchmark(const struct ht_settings *settings, struct table table, json_t *results)
{
    int rc = select_devices(settings->run.devices, &table);
    if (rc != HT_OK)
        return rc;
    table.rows = json_array();
    if (json_array_append_new(results, describe_table(&table)))
        return ht_fail_out_of_memory(table.err);
    if (settings->rank)
        return add_size(table, settings->shape[0], settings->shape[1]);
    const int *sides = table.benchmark->sides;
    for (int i = 0; rc == HT_OK && i < MAX_SIZES && sides[i]; i++)
        rc = add_size(table, sides[i], sides[i]);
    return rc;
}

static int check_shape(const struct ht_settings *settings, struct ht_error *err)
{
    const int64_t rows = settings->shape[0], cols = settings->shape[1];
    if (settings->rank == 0 ||
        (settings->rank == 2 && ht_min(rows, cols) >= 2 && ht_max(rows, cols) <= MAX_SIDE))
        return HT_OK;
    return ht_fail(err, HT_USAGE, "bench takes a --shape of ROWSxCOLS, each from 2 to %d",
                   MAX_SIDE);
}

int ht_bench_run(const struct ht_settings *settings, const char *name, json_t *report,
                 struct ht_error *err)
{
    json_t *results = json_array();
    if (json_object_set_new(report, "studies", results))
        return ht_fail_out_of_memory(err);
    const int threads =
        settings->run.thread_count ? settings->run.thread_count : omp_get_max_threads();
    int rc = check_shape(settings, err);
    for (int i = 0; rc == HT_OK && i < HT_COUNT(BENCHMARKS); i++)
        if (!name || strcmp(name, BENCHMARKS[i].name) == 0)
            rc = run_benchmark(
                settings,
                (struct table){.benchmark = &BENCHMARKS[i], .threads = threads, .err = err},
                results);
    if (rc == HT_OK && json_array_size(results) == 0)
        return ht_fail(
            err, HT_USAGE,
            "there is no study \"%s\"; choose convolution, blocks, blur, addition or volume", name);
    return rc;
}
