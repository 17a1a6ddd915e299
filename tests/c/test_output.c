/* Outputs driven as the scheduler drives them, over seeded layouts, bands, ranks and shards. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "io/checkpoint/region_set.h"
#include "io/output.h"
#include "kernels/cpu/statistics.h"

enum { MAX_RANKS = 5 };

static char directory[] = "/tmp/halotile-output-XXXXXX";
static unsigned short rng[3];
static struct ht_error error;

#define assert_ok(call)                    \
    do {                                   \
        if ((call) != HT_OK)               \
            fail_msg("%s", error.message); \
    } while (0)

/* Overrides the C library's fstatfs, to simulate a cluster file system. */
static bool is_remote;
/* After damage, two ranks may disagree about one band, and the totals are then unknown. */
static bool is_damaged;

int fstatfs(int fd, struct statfs *actual)
{
    const long lustre = 0x0BD00BD0, result = syscall(SYS_fstatfs, fd, actual);
    if (is_remote)
        actual->f_type = lustre;
    return (int)result;
}

static int64_t get_random_integer(int64_t low, int64_t high)
{
    return low + nrand48(rng) % (high - low + 1);
}

static void assert_file_count(size_t expected)
{
    glob_t actual = {};
    glob("*", 0, nullptr, &actual);
    assert_int_equal(actual.gl_pathc, expected);
    globfree(&actual);
}

static void fill_view(const struct ht_array_view *view)
{
    const struct ht_region region = view->region;
    const size_t bytes = ht_dtype_get_size(view->dtype);
    for (int64_t frame = 0; frame < region.frames.count; frame++) {
        for (int64_t row = 0; row < region.rows.count; row++) {
            char *element = ht_view_get_row(view, frame, row);
            uint64_t value = (uint64_t)((region.frames.start + frame) * 1000003 +
                                        (region.rows.start + row) * 10007 + region.cols.start);
            for (int64_t col = 0; col < region.cols.count; col++, value++, element += bytes)
                memcpy(element, &value, bytes);
        }
    }
}

/* A large output is big enough to be mapped. */
static struct ht_output_spec create_random_spec(bool is_large)
{
    static const enum ht_dtype dtypes[] = {HT_U8, HT_I16, HT_U32, HT_I64};
    static const int64_t max_lengths[] = {0, 3000, 70, 20, 9};
    struct ht_output_spec spec = {.file = "out.h5",
                                  .dataset = "/group/data",
                                  .recipe = "{}",
                                  .recipe_key = "{}",
                                  .history = "test",
                                  .dtype = dtypes[get_random_integer(0, 3)],
                                  .threads = 1 + is_large};
    const int rank = (int)get_random_integer(1, 4);
    int64_t dims[4], bytes = (int64_t)ht_dtype_get_size(spec.dtype);
    for (int axis = 0; axis < rank; axis++)
        bytes *= dims[axis] = get_random_integer(1, max_lengths[rank]);
    for (; is_large && bytes < 3 << 20; bytes *= 2)
        dims[get_random_integer(0, rank - 1)] *= 2;
    int axes[2] = {(int)get_random_integer(0, rank - 1)};
    axes[1] = (axes[0] + (int)get_random_integer(1, ht_max(rank - 1, 1))) % rank;
    assert_ok(ht_layout_init(&spec.layout, rank, dims,
                             rank > 1 && get_random_integer(0, 1) ? axes : nullptr, &error));
    if (get_random_integer(0, 1)) {
        spec.options.compression = (enum ht_compression)get_random_integer(HT_UNCOMPRESSED, HT_LZ4);
        spec.options.level = 1;
        spec.options.chunk_shape[0] =
            is_large || get_random_integer(0, 2) == 0 ? 0 : get_random_integer(2, 12);
        spec.options.chunk_shape[1] = spec.options.chunk_shape[0] ? get_random_integer(2, 12) : 0;
    }
    return spec;
}

/* Reports every input element as missing, so that the total shows any that is counted twice. */
static struct ht_band_statistics compute_statistics(const struct ht_array_view *view,
                                                    const struct ht_output_spec *spec)
{
    struct ht_band_statistics statistics =
        ht_compute_view_statistics(view, ht_layout_get_shape(&spec->layout), nullptr);
    statistics.missing_input_count = ht_region_count_elements(view->region);
    return statistics;
}

static void write_band(struct ht_sink *sink, const struct ht_output_spec *spec,
                       struct ht_region band)
{
    struct ht_array_view view = {.dtype = spec->dtype, .region = band};
    struct ht_region pending;
    void *buffer = nullptr;
    if (sink->map_region && get_random_integer(0, 1))
        assert_ok(sink->map_region(sink, &view, &error));
    if (!view.data) {
        view.row_stride = band.cols.count + get_random_integer(0, 1);
        view.frame_stride = view.row_stride * band.rows.count;
        view.data = buffer = malloc((size_t)(view.frame_stride * band.frames.count) *
                                    ht_dtype_get_size(spec->dtype));
    }
    fill_view(&view);
    const struct ht_band_statistics statistics = compute_statistics(&view, spec);
    assert_ok(sink->write(sink, &view, &error));
    assert_ok(sink->commit_band(sink, band, &statistics, &error));
    assert_false(sink->find_pending_region(sink, band, &pending));
    free(buffer);
}

static int64_t get_random_length(struct ht_interval interval, int64_t block)
{
    const int64_t length =
        get_random_integer(0, 1) ? interval.count : interval.count / get_random_integer(2, 5);
    return ht_round_up(ht_max(length, 1), block);
}

static struct ht_interval crop_interval(struct ht_interval interval, int64_t start, int64_t length)
{
    return (struct ht_interval){interval.start + start, ht_min(length, interval.count - start)};
}

/* Writes `percent` of the pending regions, and returns their element count. */
static int64_t write_bands(struct ht_output *output, const struct ht_output_spec *spec, int percent)
{
    const struct ht_region domain = output->region;
    const struct ht_shape block = output->sink.storage.block_shape;
    const struct ht_shape band = {get_random_length(domain.frames, block.frames),
                                  get_random_length(domain.rows, block.rows),
                                  get_random_length(domain.cols, block.cols)};
    int64_t element_count = 0;
    for (int64_t col = 0; col < domain.cols.count; col += band.cols) {
        for (int64_t frame = 0; frame < domain.frames.count; frame += band.frames) {
            for (int64_t row = 0; row < domain.rows.count; row += band.rows) {
                const struct ht_region region = {crop_interval(domain.frames, frame, band.frames),
                                                 crop_interval(domain.rows, row, band.rows),
                                                 crop_interval(domain.cols, col, band.cols)};
                for (struct ht_region pending;
                     output->sink.find_pending_region(&output->sink, region, &pending) &&
                     get_random_integer(1, 100) <= percent;) {
                    write_band(&output->sink, spec, pending);
                    element_count += ht_region_count_elements(pending);
                }
            }
        }
    }
    return element_count;
}

static void assert_elements(struct ht_source *source, enum ht_dtype dtype, struct ht_region region)
{
    const size_t bytes = (size_t)ht_region_count_elements(region) * ht_dtype_get_size(dtype);
    const struct ht_array_view actual = ht_view_make_dense(malloc(bytes + 1), dtype, region);
    const struct ht_array_view expected = ht_view_make_dense(malloc(bytes + 1), dtype, region);
    fill_view(&expected);
    if (bytes > 0)
        assert_ok(source->read_reference(source, &actual, &error));
    assert_true(memcmp(actual.data, expected.data, bytes) == 0);
    free(actual.data);
    free(expected.data);
}

static void assert_file(const struct ht_output_spec *spec)
{
    const int axes[] = {spec->layout.row_axis, spec->layout.col_axis};
    const struct ht_input_spec input_spec = {.file = spec->file,
                                             .dataset = spec->dataset,
                                             .axes = spec->layout.rank > 1 ? axes : nullptr};
    struct ht_input *input;
    assert_ok(ht_input_open(&input_spec, &input, &error));
    assert_elements(&input->source, spec->dtype,
                    ht_region_from_shape(ht_layout_get_shape(&spec->layout)));
    ht_input_close(input);
}

static void assert_statistics(const struct ht_output_spec *spec,
                              const struct ht_band_statistics *actual)
{
    const struct ht_region whole = ht_region_from_shape(ht_layout_get_shape(&spec->layout));
    const size_t bytes = (size_t)ht_region_count_elements(whole) * ht_dtype_get_size(spec->dtype);
    const struct ht_array_view view = ht_view_make_dense(malloc(bytes), spec->dtype, whole);
    fill_view(&view);
    const struct ht_band_statistics expected = compute_statistics(&view, spec);
    assert_memory_equal(actual, &expected, sizeof expected);
    free(view.data);
}

/* Runs all ranks, and stops without a commit unless `should_commit`. Returns the count of elements
 * written. */
static int64_t run_ranks(const struct ht_output_spec *spec, int rank_count, int percent,
                         bool should_commit)
{
    struct ht_output_spec specs[MAX_RANKS];
    struct ht_output *outputs[MAX_RANKS] = {};
    int64_t element_count = 0;
    for (int rank = 0; rank == 0 || rank < rank_count; rank++) {
        is_remote = get_random_integer(0, 2) == 0;
        specs[rank] = *spec;
        specs[rank].rank = (struct ht_partition){rank, rank_count};
        assert_ok(ht_output_prepare(&specs[rank], &outputs[rank], &error));
        assert_ok(ht_output_begin(outputs[rank], &error));
        element_count += write_bands(outputs[rank], spec, percent);
        assert_ok(ht_output_flush(outputs[rank], &error));
    }
    if (percent == 100) {
        struct ht_source *written;
        assert_ok(ht_output_finalize(outputs[0], &written, &error));
        assert_true(outputs[0]->has_statistics || is_damaged);
        if (outputs[0]->has_statistics && !spec->options.shard.count)
            assert_statistics(spec, &outputs[0]->statistics);
        for (int rank = 0; rank < rank_count; rank++)
            assert_elements(written, spec->dtype, outputs[rank]->region);
    }
    if (should_commit)
        assert_ok(ht_output_commit(outputs[0], &error));
    for (int rank = rank_count - 1; rank >= 0; rank--)
        ht_output_free(outputs[rank], true);
    return element_count;
}

static int get_random_rank_count(void)
{
    return get_random_integer(0, 1) ? 1 : (int)get_random_integer(2, MAX_RANKS);
}

static void check_and_remove_output(const struct ht_output_spec *spec)
{
    assert_file(spec);
    assert_int_equal(unlink(spec->file), 0);
    assert_file_count(0);
}

static void test_any_bands_and_ranks_store_all_elements(void **state)
{
    (void)state;
    for (int i = 0; i < 150; i++) {
        const struct ht_output_spec spec = create_random_spec(i % 6 == 0);
        assert_int_equal(run_ranks(&spec, get_random_rank_count(), 100, true),
                         ht_shape_count_elements(ht_layout_get_shape(&spec.layout)));
        check_and_remove_output(&spec);
    }
}

static void test_reruns_with_other_bands_and_ranks_lose_nothing(void **state)
{
    (void)state;
    for (int i = 0; i < 80; i++) {
        const struct ht_output_spec spec = create_random_spec(i % 8 == 0);
        run_ranks(&spec, get_random_rank_count(), 40, false);
        run_ranks(&spec, get_random_rank_count(), 40, false);
        run_ranks(&spec, get_random_rank_count(), 100, false);
        assert_int_equal(run_ranks(&spec, get_random_rank_count(), 100, true), 0);
        check_and_remove_output(&spec);
    }
}

static void flip_bytes(const char *pattern)
{
    glob_t actual;
    assert_int_equal(glob(pattern, 0, nullptr, &actual), 0);
    for (size_t i = 0; i < actual.gl_pathc; i++) {
        const int fd = open(actual.gl_pathv[i], O_RDWR);
        const off_t size = fd < 0 ? -1 : lseek(fd, 0, SEEK_END);
        assert_true(size >= 0);
        for (int flips = 0; size > 0 && flips < 20; flips++) {
            const char byte = (char)get_random_integer(0, 255);
            assert_int_equal(pwrite(fd, &byte, 1, get_random_integer(0, size - 1)), 1);
        }
        close(fd);
    }
    globfree(&actual);
}

static void test_damaged_work_is_recomputed(void **state)
{
    (void)state;
    int64_t recomputed_count = 0;
    is_damaged = true;
    for (int i = 0; i < 60; i++) {
        const struct ht_output_spec spec = create_random_spec(i % 8 == 0);
        run_ranks(&spec, get_random_rank_count(), 100, false);
        flip_bytes(i % 3 ? "*-work/cells.*" : "*-work/journal.*");
        recomputed_count += run_ranks(&spec, get_random_rank_count(), 100, true);
        check_and_remove_output(&spec);
    }
    is_damaged = false;
    assert_true(recomputed_count > 0);
}

static void test_join_combines_shards(void **state)
{
    (void)state;
    for (int i = 0; i < 60; i++) {
        struct ht_output_spec spec = create_random_spec(i % 8 == 0);
        struct ht_join_spec join = {.file = spec.file,
                                    .options = {.as_virtual = true, .force = true}};
        const int count = (int)get_random_integer(1, 5);
        struct ht_join_result result;
        for (spec.options.shard.count = count; spec.options.shard.index < count;
             spec.options.shard.index++)
            run_ranks(&spec, get_random_rank_count(), 100, true);
        assert_ok(ht_output_join(&join, &result, &error));
        assert_file_count((size_t)count + 1);
        assert_file(&spec);
        join.options.as_virtual = false;
        assert_ok(ht_output_join(&join, &result, &error));
        assert_int_equal(result.shard_count, count);
        assert_true(result.has_statistics);
        assert_statistics(&spec, &result.statistics);
        check_and_remove_output(&spec);
    }
}

static void test_finalize_rejects_missing_band(void **state)
{
    (void)state;
    const struct ht_output_spec spec = create_random_spec(false);
    struct ht_error failure = {};
    struct ht_output *output;
    struct ht_source *written;
    assert_ok(ht_output_prepare(&spec, &output, &error));
    assert_ok(ht_output_begin(output, &error));
    assert_int_equal(ht_output_finalize(output, &written, &failure), HT_FAILED);
    assert_non_null(strstr(failure.message, "never written"));
    ht_output_free(output, false);
    assert_file_count(0);
}

static struct ht_interval get_random_interval(int side)
{
    const int64_t start = get_random_integer(0, side - 1);
    return (struct ht_interval){start, get_random_integer(1, side - start)};
}

enum { SIDE = 6 };

/* Returns how many elements of `region` were set before, and sets them all if `should_set`. */
static int64_t count_members(bool members[SIDE][SIDE][SIDE], struct ht_region region,
                             bool should_set)
{
    int64_t count = 0;
    for (int64_t f = region.frames.start; f < ht_interval_get_end(region.frames); f++)
        for (int64_t r = region.rows.start; r < ht_interval_get_end(region.rows); r++)
            for (int64_t c = region.cols.start; c < ht_interval_get_end(region.cols); c++) {
                count += members[f][r][c];
                members[f][r][c] |= should_set;
            }
    return count;
}

static void test_region_set_is_union_of_regions(void **state)
{
    (void)state;
    for (int i = 0; i < 200; i++) {
        struct ht_region_set set = {};
        bool members[SIDE][SIDE][SIDE] = {};
        for (int added = 0; added < 60; added++) {
            const struct ht_region region = {get_random_interval(SIDE), get_random_interval(SIDE),
                                             get_random_interval(SIDE)};
            struct ht_region gap;
            const bool has_gap = ht_region_set_find_gap(&set, region, &gap);
            if (has_gap) {
                assert_true(ht_region_count_elements(gap) > 0);
                assert_int_equal(ht_region_count_elements(ht_region_intersect(gap, region)),
                                 ht_region_count_elements(gap));
                assert_int_equal(count_members(members, gap, false), 0);
            }
            const int64_t member_count = count_members(members, region, true);
            assert_int_equal(has_gap, member_count < ht_region_count_elements(region));
            assert_int_equal(ht_region_set_contains(&set, region), !has_gap);
            assert_int_equal(ht_region_set_intersects(&set, region), member_count > 0);
            assert_true(ht_region_set_add(&set, region));
        }
        assert_true(
            ht_region_set_add(&set, ht_region_from_shape((struct ht_shape){SIDE, SIDE, SIDE})));
        assert_int_equal(set.count, 2); /* one interval, and its end */
        ht_region_set_clear(&set);
    }
}

static int enter_directory(void **state)
{
    (void)state;
    return !mkdtemp(directory) || chdir(directory) != 0;
}

static int remove_directory(void **state)
{
    (void)state;
    return rmdir(directory);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_region_set_is_union_of_regions),
        cmocka_unit_test(test_any_bands_and_ranks_store_all_elements),
        cmocka_unit_test(test_reruns_with_other_bands_and_ranks_lose_nothing),
        cmocka_unit_test(test_damaged_work_is_recomputed),
        cmocka_unit_test(test_join_combines_shards),
        cmocka_unit_test(test_finalize_rejects_missing_band)};
    return cmocka_run_group_tests(tests, enter_directory, remove_directory);
}
