/* The parallel reader against H5Dread, and on files that are corrupt or change during the read. */
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

#include "io/util/file_set.h"
#include "tests/c/support/hdf5_fixture.h"
#include "tests/c/support/rng.h"

enum { THREAD_COUNT = 5, GUARD = 0xa5 };

/* From 0 to `count` - 1. */
static int64_t generate_index(struct rng *rng, int64_t count)
{
    return rng_generate_integer(rng, 0, count - 1);
}

static unsigned generate_filters(struct rng *rng)
{
    static const unsigned compressors[] = {0,
                                           FIXTURE_GZIP,
                                           FIXTURE_ZSTD,
                                           FIXTURE_LZ4,
                                           FIXTURE_NBIT,
                                           FIXTURE_SZIP,
                                           FIXTURE_SCALE_OFFSET,
                                           FIXTURE_GZIP | FIXTURE_LZ4};
    static const unsigned checksums[] = {0, 0, FIXTURE_CHECKSUM_FIRST, FIXTURE_CHECKSUM_LAST};
    if (rng_is_one_in(rng, 3))
        return 0;
    const unsigned compressor = compressors[generate_index(rng, HT_COUNT(compressors))];
    const unsigned checksum = checksums[generate_index(rng, HT_COUNT(checksums))];
    return compressor | checksum | (rng_is_one_in(rng, 2) ? FIXTURE_SHUFFLE : 0);
}

static void generate_chunk_layout(struct rng *rng, struct hdf5_fixture *fixture)
{
    hsize_t chunk_count;
    do {
        chunk_count = 1;
        for (int axis = 0; axis < fixture->rank; axis++) {
            const hsize_t length = fixture->dims[axis];
            const hsize_t lengths[] = {1, length, 1 + generate_index(rng, (int64_t)length),
                                       ht_min(1 + generate_index(rng, 9), (int64_t)length)};
            fixture->chunk_dims[axis] = lengths[generate_index(rng, HT_COUNT(lengths))];
            chunk_count *= length / fixture->chunk_dims[axis];
        }
    } while (chunk_count > 1500);
    for (int axis = 0; axis < fixture->rank; axis++) {
        if (rng_is_one_in(rng, 4)) {
            fixture->unlimited_axes |= 1 << axis;
            fixture->chunk_dims[axis] += generate_index(rng, 3);
        }
    }
    fixture->filters = generate_filters(rng);
    hsize_t chunk_element_count = 1;
    for (int axis = 0; axis < fixture->rank; axis++)
        chunk_element_count *= fixture->chunk_dims[axis];
    if (chunk_element_count < 8) /* less than one szip block */
        fixture->filters &= ~FIXTURE_SZIP;
    if (fixture->filters &
        FIXTURE_SCALE_OFFSET) /* libhdf5 rejects a checksum with a lossy filter */
        fixture->filters &= ~(FIXTURE_CHECKSUM_FIRST | FIXTURE_CHECKSUM_LAST);
    fixture->has_unfiltered_edge_chunks =
        fixture->filters && fixture->has_latest_format && rng_is_one_in(rng, 3);
}

static struct hdf5_fixture generate_fixture(struct rng *rng, bool is_large)
{
    static const int64_t max_lengths[][4] = {{5000, 200, 40, 12}, {1500000, 1300, 130, 36}};
    struct hdf5_fixture fixture = {.rank = 1 + (int)generate_index(rng, 4)};
    const int64_t limit = max_lengths[is_large][fixture.rank - 1];
    const bool is_partly_written = rng_is_one_in(rng, 3);
    for (int axis = 0; axis < fixture.rank; axis++) {
        fixture.dims[axis] = limit - generate_index(rng, is_large ? limit / 3 : limit);
        if (is_partly_written)
            fixture.unwritten_counts[axis] = generate_index(rng, (int64_t)fixture.dims[axis] + 1);
    }
    fixture.dtype = (enum ht_dtype)generate_index(rng, HT_DTYPE_COUNT);
    fixture.is_big_endian = rng_is_one_in(rng, 3);
    fixture.has_latest_format = rng_is_one_in(rng, 2);
    fixture.has_user_block = rng_is_one_in(rng, 3);
    fixture.btree_k = 2 * (unsigned)generate_index(rng, 3);
    fixture.allocates_early = rng_is_one_in(rng, 6);
    fixture.never_fills = !fixture.allocates_early && rng_is_one_in(rng, 6);
    fixture.has_fill = rng_is_one_in(rng, 2);
    if (!rng_is_one_in(rng, 4))
        generate_chunk_layout(rng, &fixture);
    return fixture;
}

/* Independent of the product's mapping of frames to axes. */
static int64_t get_element_index(const struct ht_layout *layout, int64_t frame, int64_t row,
                                 int64_t col)
{
    int64_t index = 0, stride = 1;
    for (int axis = layout->rank - 1; axis >= 0; axis--) {
        if (axis == layout->row_axis || axis == layout->col_axis) {
            index += stride * (axis == layout->row_axis ? row : col);
        } else {
            index += stride * (frame % layout->dims[axis]);
            frame /= layout->dims[axis];
        }
        stride *= layout->dims[axis];
    }
    return index;
}

/* True if the view has the expected elements, and its padding is unchanged. */
static bool has_expected_elements(const struct ht_input *input, const struct ht_array_view *view,
                                  const char *all_elements)
{
    const struct ht_region region = view->region;
    const size_t bytes = ht_dtype_get_size(view->dtype);
    uint64_t guard;
    memset(&guard, GUARD, sizeof guard);
    for (int64_t offset = 0; offset < region.frames.count * view->frame_stride; offset++) {
        const int64_t frame = region.frames.start + offset / view->frame_stride;
        const int64_t row = offset % view->frame_stride / view->row_stride;
        const int64_t col = offset % view->frame_stride % view->row_stride;
        const void *expected = &guard;
        if (row < region.rows.count && col < region.cols.count)
            expected = all_elements + bytes * get_element_index(&input->layout, frame,
                                                                region.rows.start + row,
                                                                region.cols.start + col);
        if (memcmp((char *)view->data + offset * bytes, expected, bytes) != 0)
            return false;
    }
    return true;
}

static struct ht_interval generate_interval(struct rng *rng, int64_t length)
{
    const int64_t count = rng_is_one_in(rng, 2) ? length : 1 + generate_index(rng, length);
    return (struct ht_interval){generate_index(rng, length - count + 1), count};
}

static bool check_random_region(struct ht_input *input, const char *all_elements, struct rng rng,
                                bool is_reference, struct ht_error *error)
{
    struct ht_source *source = &input->source;
    struct ht_array_view view = {.dtype = source->encoding.dtype};
    view.region.frames = generate_interval(&rng, source->shape.frames);
    view.region.rows = generate_interval(&rng, source->shape.rows);
    view.region.cols = generate_interval(&rng, source->shape.cols);
    view.row_stride = view.region.cols.count + (rng_is_one_in(&rng, 2) ? 0 : 3);
    view.frame_stride = view.region.rows.count * view.row_stride + (rng_is_one_in(&rng, 2) ? 0 : 5);
    const size_t bytes =
        view.region.frames.count * view.frame_stride * ht_dtype_get_size(view.dtype);
    view.data = memset(malloc(bytes), GUARD, bytes);
    const bool is_correct =
        (is_reference ? source->read_reference : source->read)(source, &view, error) == HT_OK &&
        has_expected_elements(input, &view, all_elements);
    free(view.data);
    return is_correct;
}

static void check_seed(uint64_t seed, bool is_large)
{
    struct rng rng = {seed};
    const struct hdf5_fixture fixture = generate_fixture(&rng, is_large);
    fixture_write_file("in.h5", &fixture, seed);
    char *all_elements = fixture_load_elements("in.h5", &fixture);
    int axes[2] = {(int)generate_index(&rng, fixture.rank), 0};
    axes[1] = (int)generate_index(&rng, fixture.rank);
    struct ht_input *input = fixture_open_input("in.h5", axes[0] == axes[1] ? nullptr : axes);
    struct ht_source *source = &input->source;
    if (source->set_cache)
        source->set_cache(source, source->storage.chunk_bytes << generate_index(&rng, 4));

    struct ht_error error = {};
    int mismatch_count = 0;
#pragma omp parallel for num_threads(THREAD_COUNT) schedule(dynamic) reduction(+ : mismatch_count)
    for (int i = 0; i < (is_large ? 3 : 8); i++)
        mismatch_count +=
            !check_random_region(input, all_elements, (struct rng){rng.state + i}, i == 0, &error);
    ht_input_close(input);
    free(all_elements);
    if (mismatch_count)
        fail_msg("seed %d: %d regions differ. %s", (int)seed, mismatch_count, error.message);
}

static void test_small_random_layouts_equal_h5dread(void **)
{
    for (uint64_t seed = 1; seed <= 500; seed++)
        check_seed(seed, false);
}

/* Large enough to be split into tasks, and to overflow the cache. */
static void test_large_random_layouts_equal_h5dread(void **)
{
    for (uint64_t seed = 1001; seed <= 1050; seed++)
        check_seed(seed, true);
}

static const struct hdf5_fixture contiguous = {.rank = 2, .dims = {512, 1024}, .dtype = HT_F32};
static const struct hdf5_fixture unfiltered = {
    .rank = 2, .dims = {512, 1024}, .chunk_dims = {128, 128}, .dtype = HT_F32};
static const struct hdf5_fixture compressed = {.rank = 2,
                                               .dims = {512, 1024},
                                               .chunk_dims = {128, 128},
                                               .dtype = HT_F32,
                                               .filters = FIXTURE_GZIP};

/* Reads the array as overlapping bands of 48 rows, on several threads. */
static int read_bands(struct ht_source *source, struct ht_error *error)
{
#pragma omp parallel for num_threads(THREAD_COUNT) schedule(dynamic)
    for (int64_t row = 0; row < source->shape.rows; row += 32) {
        struct ht_region region = ht_region_from_shape(source->shape);
        region.rows = (struct ht_interval){row, ht_min(48, source->shape.rows - row)};
        float *elements = malloc(ht_region_count_elements(region) * sizeof *elements);
        const struct ht_array_view view = ht_view_make_dense(elements, HT_F32, region);
        source->read(source, &view, error);
        free(elements);
    }
    return ht_get_status(error);
}

static long long read_io_counter(const char *name)
{
    long long count = -1;
    char line[64];
    FILE *counters = fopen("/proc/self/io", "r");
    while (counters && fgets(line, sizeof line, counters))
        if (strncmp(line, name, strlen(name)) == 0)
            count = strtoll(line + strlen(name), nullptr, 10);
    if (counters)
        fclose(counters);
    return count;
}

static long long count_bytes_read(void)
{
    return read_io_counter("rchar:");
}

static void test_small_chunks_share_system_calls(void **)
{
    struct hdf5_fixture fixture = {
        .rank = 2, .dims = {128, 1024}, .chunk_dims = {8, 8}, .dtype = HT_F32};
    struct ht_error error = {};
    if (count_bytes_read() < 0)
        skip();
    fixture_write_file("in.h5", &fixture, 1);
    struct ht_input *input = fixture_open_input("in.h5", nullptr);
    const long long before = read_io_counter("syscr:"), chunk_count = 16 * 128;
    assert_int_equal(read_bands(&input->source, &error), HT_OK);
    assert_in_range(read_io_counter("syscr:") - before, 1, chunk_count / 4);
    ht_input_close(input);
}

static void test_thin_bands_read_each_chunk_once(void **)
{
    struct stat file;
    struct ht_error error = {};
    if (count_bytes_read() < 0)
        skip();
    fixture_write_file("in.h5", &compressed, 1);
    assert_int_equal(stat("in.h5", &file), 0);
    struct ht_input *input = fixture_open_input("in.h5", nullptr);
    input->source.set_cache(&input->source, 32 * input->source.storage.chunk_bytes);
    const long long before = count_bytes_read();
    assert_int_equal(read_bands(&input->source, &error), HT_OK);
    assert_in_range(count_bytes_read() - before, file.st_size * 0.98, file.st_size * 1.02);
    ht_input_close(input);
}

static void test_truncation_after_opening_is_an_error(void **)
{
    const struct hdf5_fixture *const layouts[] = {&contiguous, &unfiltered, &compressed};
    for (int i = 0; i < HT_COUNT(layouts); i++) {
        struct ht_error error = {}, changed = {};
        fixture_write_file("in.h5", layouts[i], 1);
        struct ht_input *input = fixture_open_input("in.h5", nullptr);
        assert_int_equal(ht_input_check_unchanged(input, &changed), HT_OK);
        assert_int_equal(truncate("in.h5", 500000), 0);
        assert_int_equal(read_bands(&input->source, &error), HT_FAILED);
        assert_non_null(strstr(error.message, "in.h5:/data: the file is truncated"));
        assert_int_equal(ht_input_check_unchanged(input, &changed), HT_FAILED);
        ht_input_close(input);
    }
}

static void test_corrupt_fixed_array_is_an_error(void **)
{
    struct hdf5_fixture fixture = compressed;
    fixture.has_latest_format = true;
    fixture_write_file("in.h5", &fixture, 1);
    char head[8192];
    const int fd = open("in.h5", O_RDWR);
    assert_int_equal(read(fd, head, sizeof head), sizeof head);
    const char *index = memmem(head, sizeof head, "FADB", 4);
    assert_non_null(index);
    assert_int_equal(pwrite(fd, "damage", 6, index - head + 20), 6);
    close(fd);

    struct ht_error error = {};
    struct ht_input *input = fixture_open_input("in.h5", nullptr);
    assert_int_equal(read_bands(&input->source, &error), HT_FAILED);
    assert_non_null(strstr(error.message, "chunk index is corrupt"));
    ht_input_close(input);
}

/* Returns true if the read succeeds, which it may do only with the expected elements. */
static bool try_read(const char *expected, size_t bytes, bool is_reference, off_t corrupt_offset)
{
    struct ht_error error = {};
    struct ht_input *input = fixture_open_input("in.h5", nullptr);
    struct ht_source *source = &input->source;
    const struct ht_array_view view = ht_view_make_dense(malloc(bytes), source->encoding.dtype,
                                                         ht_region_from_shape(source->shape));
    const bool is_read =
        (is_reference ? source->read_reference : source->read)(source, &view, &error) == HT_OK;
    if (is_read && memcmp(view.data, expected, bytes) != 0)
        fail_msg("corruption at byte %ld gave wrong elements", (long)corrupt_offset);
    free(view.data);
    ht_input_close(input);
    return is_read;
}

/* Flips one bit at a time in each byte of each node, and returns how many flips were rejected. */
static int flip_btree_bits(const struct hdf5_fixture *fixture, size_t element_count)
{
    static char content[1 << 16];
    const size_t key_bytes = 16 + 8 * (size_t)fixture->rank;
    const size_t node_bytes = 24 + 2 * fixture->btree_k * (key_bytes + 8) + key_bytes;
    fixture_write_file("in.h5", fixture, 1);
    char *expected = fixture_load_elements("in.h5", fixture);
    const size_t bytes = element_count * ht_dtype_get_size(fixture->dtype);
    assert_true(try_read(expected, bytes, false, -1));
    const int fd = open("in.h5", O_RDWR);
    const char *end = content + read(fd, content, sizeof content);
    int rejected_count = 0;
    struct rng rng = {1};
    for (const char *node = content; (node = memmem(node, end - node, "TREE\1", 5));
         node += node_bytes) {
        for (off_t offset = node - content; offset < node + node_bytes - content; offset++) {
            for (int bit = 0; bit < 8; bit++) {
                /* Most zero bytes are the high bytes of integers, so a sample of them suffices. */
                if (!rng_is_one_in(&rng, content[offset] ? 2 : 16))
                    continue;
                const char flipped = (char)(content[offset] ^ 1 << bit);
                assert_int_equal(pwrite(fd, &flipped, 1, offset), 1);
                rejected_count += !try_read(expected, bytes, rng_is_one_in(&rng, 2), offset);
            }
            assert_int_equal(pwrite(fd, &content[offset], 1, offset), 1);
        }
    }
    close(fd);
    free(expected);
    return rejected_count;
}

static void test_bit_flip_in_btree_never_changes_elements(void **)
{
    const struct hdf5_fixture three_levels = {.rank = 2,
                                              .dims = {15, 20},
                                              .chunk_dims = {4, 4},
                                              .dtype = HT_I16,
                                              .filters = FIXTURE_GZIP,
                                              .btree_k = 2,
                                              .has_user_block = true};
    const struct hdf5_fixture one_node = {.rank = 1,
                                          .dims = {70},
                                          .chunk_dims = {10},
                                          .dtype = HT_F32,
                                          .filters = FIXTURE_GZIP,
                                          .btree_k = 4};
    assert_in_range(flip_btree_bits(&three_levels, 15 * 20), 500, 5000);
    assert_in_range(flip_btree_bits(&one_node, 70), 50, 500);
}

static void test_stopped_read_leaves_cache_usable(void **)
{
    struct ht_error stopped = {}, error = {};
    fixture_write_file("in.h5", &compressed, 1);
    char *all_elements = fixture_load_elements("in.h5", &compressed);
    struct ht_input *input = fixture_open_input("in.h5", nullptr);
    ht_request_stop(&stopped);
    assert_int_equal(read_bands(&input->source, &stopped), HT_STOPPED);
    assert_true(check_random_region(input, all_elements, (struct rng){1}, false, &error));
    ht_input_close(input);
    free(all_elements);
}

static void test_reference_read_decodes_single_chunk_again(void **)
{
    const struct hdf5_fixture fixture = {.rank = 2,
                                         .dims = {1100, 1000},
                                         .chunk_dims = {1100, 1000},
                                         .dtype = HT_F32,
                                         .filters = FIXTURE_LZ4};
    struct ht_error error = {};
    if (count_bytes_read() < 0)
        skip();
    fixture_write_file("in.h5", &fixture, 1);
    char *all_elements = fixture_load_elements("in.h5", &fixture);
    struct ht_input *input = fixture_open_input("in.h5", nullptr);
    assert_int_equal(read_bands(&input->source, &error), HT_OK);
    input->source.set_cache(&input->source, 0);
    const long long before = count_bytes_read();
    assert_true(check_random_region(input, all_elements, (struct rng){1}, true, &error));
    assert_true(count_bytes_read() - before > 1 << 20);
    ht_input_close(input);
    free(all_elements);
}

static uint64_t compute_stamp(const char *path)
{
    struct ht_input *input = fixture_open_input(path, nullptr);
    const uint64_t stamp = ht_file_set_compute_stamp(input->file_set);
    assert_int_equal(input->file_count, 1);
    assert_int_equal(input->files[0][0], '/');
    ht_input_close(input);
    return stamp;
}

static void test_stamp_is_independent_of_file_name(void **)
{
    fixture_write_file("in.h5", &contiguous, 1);
    const uint64_t first = compute_stamp("in.h5");
    assert_int_equal(rename("in.h5", "moved.h5"), 0);
    assert_int_equal(compute_stamp("moved.h5"), first);
    assert_int_equal(utimensat(AT_FDCWD, "moved.h5", (struct timespec[]){{9, 0}, {9, 0}}, 0), 0);
    assert_int_not_equal(compute_stamp("moved.h5"), first);
}

static herr_t count_error(hid_t stack, void *count)
{
    (void)stack;
    return ++*(int *)count;
}

static void test_host_error_handler_is_kept_and_no_identifier_leaks(void **)
{
    int error_count = 0;
    struct ht_error error = {};
    struct ht_input *input;
    fixture_write_file("in.h5", &compressed, 1);
    H5Eset_auto2(H5E_DEFAULT, count_error, &error_count);
    const struct ht_input_spec absent = {.file = "in.h5", .dataset = "/absent"};
    assert_int_equal(ht_input_open(&absent, &input, &error), HT_FAILED);
    ht_input_close(fixture_open_input("in.h5", nullptr));
    assert_int_equal(error_count, 0);
    assert_int_equal(H5Fget_obj_count(H5F_OBJ_ALL, H5F_OBJ_ALL), 0);
    H5Fopen("absent.h5", H5F_ACC_RDONLY, H5P_DEFAULT);
    assert_int_equal(error_count, 1);
    H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_small_random_layouts_equal_h5dread),
        cmocka_unit_test(test_large_random_layouts_equal_h5dread),
        cmocka_unit_test(test_thin_bands_read_each_chunk_once),
        cmocka_unit_test(test_small_chunks_share_system_calls),
        cmocka_unit_test(test_truncation_after_opening_is_an_error),
        cmocka_unit_test(test_corrupt_fixed_array_is_an_error),
        cmocka_unit_test(test_bit_flip_in_btree_never_changes_elements),
        cmocka_unit_test(test_stopped_read_leaves_cache_usable),
        cmocka_unit_test(test_reference_read_decodes_single_chunk_again),
        cmocka_unit_test(test_stamp_is_independent_of_file_name),
        cmocka_unit_test(test_host_error_handler_is_kept_and_no_identifier_leaks),
    };
    return cmocka_run_group_tests(tests, fixture_enter_directory, fixture_remove_directory);
}
