/* Plans for volumes and for chunks of any shape, replayed against a simulated cache. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "kernels/graph/spec.h"
#include "scheduler/pipeline.h"
#include "scheduler/verify/regions.h"
#include "tests/c/support/rng.h"

#define MIB ((size_t)1 << 20)

/* An array of float32 with four axes. */
struct job {
    int64_t dims[4], chunk[4]; /* a chunk of zeros means contiguous storage */
    int axis_count, axes[3];
    struct ht_step step;
    int thread_count;
    size_t budget_bytes;

    struct ht_layout layout;
    struct ht_graph graph;
    struct ht_plan_request request;
    struct ht_plan plan;
};

static struct ht_step make_gaussian(double sigma)
{
    return (struct ht_step){.kind = HT_STEP_GAUSSIAN, .size = {sigma, sigma, sigma}};
}

static struct ht_storage describe_input(const struct job *job)
{
    const int64_t *chunk = job->chunk;
    if (chunk[0] == 0)
        return (struct ht_storage){.block_shape = {1, 1, 1}};
    int axes[HT_MAX_RANK];
    ht_layout_get_frame_axes(&job->layout, axes);
    return (struct ht_storage){.block_shape = ht_layout_get_block_shape(&job->layout, chunk),
                               .chunk_bytes =
                                   (size_t)(4 * chunk[0] * chunk[1] * chunk[2] * chunk[3]),
                               .element_seconds = 8e-9,
                               .inner_frames = job->dims[axes[0]],
                               .inner_block_frames = chunk[axes[0]]};
}

static void make_request(struct job *job)
{
    const struct ht_graph_spec spec = {.step_count = 1, .steps = {job->step}};
    struct ht_error err = {};
    ht_layout_init_axes(&job->layout, 4, job->dims, job->axis_count, job->axes, &err);
    ht_graph_compile(&spec, &job->layout, &(struct ht_value_encoding){.dtype = HT_F32}, 1,
                     &job->graph, &err);
    assert_string_equal(err.message, "");
    job->request = (struct ht_plan_request){.graph = &job->graph,
                                            .domain = ht_region_from_shape(job->graph.shape),
                                            .order = ht_layout_get_axis_order(&job->layout),
                                            .inputs = {describe_input(job)},
                                            .output = {.block_shape = {1, 1, 1},
                                                       .thread_bytes = 4 * MIB,
                                                       .element_seconds = 3e-9,
                                                       .mapped_page_bytes = 2 * MIB},
                                            .thread_count = job->thread_count,
                                            .get_thread_bytes = ht_pipeline_get_thread_bytes,
                                            .budget_bytes = job->budget_bytes,
                                            .available_bytes = 128000 * MIB,
                                            .may_stage = true};
}

static void make_plan(struct job *job)
{
    struct ht_error err = {};
    ht_plan_create(&job->request, &job->plan, &err);
    assert_string_equal(err.message, "");
    assert_true(job->plan.memory_bytes <=
                (job->budget_bytes ? job->budget_bytes : job->plan.budget_bytes));
}

/* Least recently used: a chunk is cached if at most `capacity` were used from its last use on. */
struct cache {
    int64_t capacity, count, oldest, use_count, decode_count;
    int64_t *last_uses, *chunks; /* by chunk, from 1, or 0 if it is not cached; and by use */
};

static void use_chunk(struct cache *cache, int64_t chunk)
{
    if (cache->last_uses[chunk] == 0) {
        cache->decode_count++;
        cache->count++;
    }
    if ((cache->use_count & (cache->use_count - 1)) == 0)
        cache->chunks =
            reallocarray(cache->chunks, (size_t)(2 * cache->use_count + 1), sizeof(int64_t));
    assert_non_null(cache->chunks);
    cache->chunks[cache->use_count] = chunk;
    cache->last_uses[chunk] = ++cache->use_count;
    while (cache->count > cache->capacity) {
        int64_t *last_use = &cache->last_uses[cache->chunks[cache->oldest++]];
        cache->count -= *last_use == cache->oldest;
        *last_use = *last_use == cache->oldest ? 0 : *last_use;
    }
}

static void use_chunks(struct cache *cache, const struct job *job, const struct ht_hyperslab *slab,
                       int axis, int64_t index)
{
    if (axis == 4) {
        use_chunk(cache, index);
        return;
    }
    const int64_t length = job->chunk[axis];
    for (int64_t i = slab->start[axis] / length; i * length < slab->start[axis] + slab->count[axis];
         i++)
        use_chunks(cache, job, slab, axis + 1, index * ht_ceil_div(job->dims[axis], length) + i);
}

static double simulate_decode_ratio(const struct job *job)
{
    int64_t chunk_count = 1;
    for (int axis = 0; axis < 4; axis++)
        chunk_count *= ht_ceil_div(job->dims[axis], job->chunk[axis]);
    struct cache cache = {
        .capacity = (int64_t)(job->plan.cache_bytes[0] / job->request.inputs[0].chunk_bytes),
        .last_uses = calloc((size_t)chunk_count, sizeof(int64_t))};
    assert_non_null(cache.last_uses);
    for (int64_t index = 0; index < ht_plan_count_bands(&job->plan); index++) {
        struct ht_array_view view = {.data = &cache};
        ht_graph_get_input_regions(&job->graph, ht_plan_get_band(&job->plan, index), &view.region);
        for (int64_t frame = 0; frame < view.region.frames.count;) {
            struct ht_hyperslab slab;
            frame += ht_layout_get_hyperslab(&job->layout, &view, frame, &slab);
            use_chunks(&cache, job, &slab, 0, 0);
        }
    }
    free(cache.chunks);
    free(cache.last_uses);
    return (double)cache.decode_count / (double)chunk_count;
}

static void print_job(const struct job *job, double ratio)
{
    const struct ht_shape band = job->plan.band;
    for (int axis = 0; axis < 4; axis++)
        print_message("%lld/%lld ", (long long)job->dims[axis], (long long)job->chunk[axis]);
    print_message("on %d axes from %d: bands of %lldx%lldx%lld decode %.2f times, not %.2f\n",
                  job->axis_count, job->axes[0], (long long)band.frames, (long long)band.rows,
                  (long long)band.cols, ratio, job->plan.decode_ratio);
}

static void test_default_budget_decodes_common_chunks_about_once(void **)
{
    static const int64_t arrays[][2][4] = {
        {{1, 8760, 721, 1440}, {1, 8760, 10, 10}}, {{1, 8760, 721, 1440}, {1, 1, 721, 1440}},
        {{1, 2048, 2048, 2048}, {1, 64, 64, 64}},  {{1, 1024, 1024, 1024}, {1, 1, 1024, 1024}},
        {{2000, 37, 181, 360}, {12, 4, 91, 180}},  {{50, 100, 1000, 1000}, {5, 30, 100, 100}}};
    static const int axes[][4] = {{2, 2, 3}, {3, 1, 2, 3}, {2, 1, 3}, {1, 1}, {1, 0}, {2, 3, 2}};
    for (int i = 0; i < HT_COUNT(arrays) * HT_COUNT(axes); i++) {
        struct job job = {.axis_count = axes[i % HT_COUNT(axes)][0],
                          .step = make_gaussian(2),
                          .thread_count = 16};
        memcpy(job.dims, arrays[i / HT_COUNT(axes)][0], sizeof job.dims);
        memcpy(job.chunk, arrays[i / HT_COUNT(axes)][1], sizeof job.chunk);
        memcpy(job.axes, axes[i % HT_COUNT(axes)] + 1, sizeof job.axes);
        make_request(&job);
        make_plan(&job);
        const double ratio = simulate_decode_ratio(&job);
        if (ratio > 1.3 || job.plan.memory_bytes >= 2048 * MIB) {
            print_job(&job, ratio);
            fail();
        }
        ht_graph_release(&job.graph);
    }
}

static void assert_bands_tile_the_volumes(const struct job *job)
{
    const struct ht_plan *plan = &job->plan;
    const int64_t depth = ht_shape_get_period(job->graph.shape, HT_FRAMES);
    int64_t element_count = 0;
    for (int64_t index = 0; index < ht_plan_count_bands(plan); index++) {
        const struct ht_region band = ht_plan_get_band(plan, index);
        const int64_t last_frame = ht_interval_get_end(band.frames) - 1;
        assert_true(band.frames.start / depth == last_frame / depth ||
                    (band.frames.start % depth == 0 && band.frames.count % depth == 0));
        assert_int_equal(
            ht_plan_find_band(plan, band.frames.start, band.rows.start, band.cols.start), index);
        assert_int_equal(ht_plan_find_band(plan, last_frame, ht_interval_get_end(band.rows) - 1,
                                           ht_interval_get_end(band.cols) - 1),
                         index);
        element_count += ht_region_count_elements(band);
    }
    assert_int_equal(element_count, ht_region_count_elements(plan->domain));
}

/* The staging decision rests on the predicted ratio, so the real one must not be much higher. */
static void test_random_plans_predict_their_decoding(void **)
{
    struct rng rng = {1};
    for (int iteration = 0; iteration < 150; iteration++) {
        struct job job = {.axis_count = rng_generate_integer(&rng, 1, 3),
                          .step = make_gaussian(rng_generate_integer(&rng, 1, 8) / 4.0),
                          .thread_count = rng_generate_integer(&rng, 1, 16),
                          .budget_bytes = (size_t)rng_generate_integer(&rng, 40, 200) * MIB};
        int order[] = {0, 1, 2, 3};
        for (int axis = 0; axis < 4; axis++) {
            job.dims[axis] = rng_generate_integer(&rng, 1, axis ? 500 : 12);
            job.chunk[axis] =
                ht_ceil_div(job.dims[axis], 1 << rng_generate_integer(&rng, axis == 1 ? 2 : 0, 4));
            const int other = rng_generate_integer(&rng, 0, axis), moved = order[other];
            order[other] = order[axis];
            order[axis] = moved;
        }
        while (job.chunk[0] * job.chunk[1] * job.chunk[2] * job.chunk[3] > 1 << 20)
            job.chunk[2] = ht_ceil_div(job.chunk[2], 2);
        memcpy(job.axes, order, sizeof job.axes);
        make_request(&job);
        make_plan(&job);
        assert_bands_tile_the_volumes(&job);
        const double ratio = simulate_decode_ratio(&job);
        if (ratio > 1.1 * job.plan.decode_ratio) {
            print_job(&job, ratio);
            fail();
        }
        ht_graph_release(&job.graph);
    }
}

static void test_large_volume_fits_the_budget_with_deep_bands(void **)
{
    for (size_t budget = 0; budget <= 256 * MIB; budget += 256 * MIB) {
        struct job job = {{1, 2048, 2048, 2048}, {}, 3, {1, 2, 3}, make_gaussian(2), 16, budget};
        make_request(&job);
        make_plan(&job);
        assert_true(job.plan.memory_bytes < 1024 * MIB && job.plan.thread_count == 16);
        assert_true(ht_plan_get_halo_ratio(&job.plan) < (budget ? 2 : 1.6));
        ht_graph_release(&job.graph);
    }
}

static void test_budget_below_one_frame_works_or_states_a_sufficient_one(void **)
{
    struct job job = {{1, 100, 8192, 8192}, {}, 3, {1, 2, 3}, make_gaussian(2), 4, 32 * MIB};
    make_request(&job);
    make_plan(&job);
    struct ht_error err = {};
    job.request.budget_bytes = MIB;
    assert_int_equal(ht_plan_create(&job.request, &job.plan, &err), HT_USAGE);
    const char *hint = strstr(err.message, "needs --memory ");
    assert_non_null(hint);
    job.request.budget_bytes = job.budget_bytes =
        strtoul(hint + strlen("needs --memory "), nullptr, 10) * MIB;
    assert_true(job.budget_bytes < 16 * MIB);
    make_plan(&job);
    ht_graph_release(&job.graph);
}

/* The last round of bands leaves GPUs idle, so each needs many. */
static void test_heavy_volume_gives_every_gpu_many_bands(void **)
{
    const struct ht_step median = {.kind = HT_STEP_MEDIAN, .size = {7, 7, 7}};
    for (int threads = 2; threads <= 16; threads *= 8) {
        struct job job = {{1, 1024, 1024, 1024}, {}, 3, {1, 2, 3}, median, threads};
        make_request(&job);
        job.request.gpu_count = 8;
        make_plan(&job);
        assert_true(job.plan.worker_count >= 16);
        assert_true(ht_plan_count_bands(&job.plan) >= 8 * 20 &&
                    ht_plan_get_halo_ratio(&job.plan) < 1.4);
        ht_graph_release(&job.graph);
    }
}

static void test_verification_samples_both_sides_of_boundaries_in_z(void **)
{
    enum { DEPTH = 100, BAND_FRAMES = 32 };
    struct job job = {{3, DEPTH, 64, 64}, {}, 3, {1, 2, 3}, make_gaussian(0.5), 1};
    make_request(&job);
    struct ht_source source = {
        .shape = job.graph.shape, .encoding.dtype = HT_F32, .storage.block_shape = {1, 1, 1}};
    const struct ht_output_verification verification = {.graph = &job.graph,
                                                        .inputs = (struct ht_source *[]){&source},
                                                        .output = &source,
                                                        .domain = job.request.domain,
                                                        .band = {BAND_FRAMES, 64, 64},
                                                        .region_count = 16,
                                                        .thread_count = 1,
                                                        .budget_bytes = 100 * MIB};
    struct ht_verification_plan plan;
    assert_int_equal(ht_plan_verification(&verification, &plan, &(struct ht_error){}), HT_OK);
    int boundary_count = 0;
    for (int64_t index = 0; index < plan.count; index++) {
        const struct ht_interval frames =
            ht_get_verification_region(&verification, &plan, index).frames;
        assert_true(frames.count == 2 && frames.start % DEPTH + 2 <= DEPTH);
        boundary_count += frames.start % DEPTH % BAND_FRAMES == BAND_FRAMES - 1;
    }
    assert_true(boundary_count >= 6);
    ht_graph_release(&job.graph);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_default_budget_decodes_common_chunks_about_once),
        cmocka_unit_test(test_random_plans_predict_their_decoding),
        cmocka_unit_test(test_large_volume_fits_the_budget_with_deep_bands),
        cmocka_unit_test(test_budget_below_one_frame_works_or_states_a_sufficient_one),
        cmocka_unit_test(test_heavy_volume_gives_every_gpu_many_bands),
        cmocka_unit_test(test_verification_samples_both_sides_of_boundaries_in_z),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
