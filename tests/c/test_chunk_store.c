/* The chunk store behind a format other than HDF5: chunks in several files, clipped edge chunks. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#include "io/chunk/store_group.h"
#include "tests/c/support/hdf5_fixture.h"
#include "tests/c/support/rng.h"

enum { ROWS = 300, COLS = 410, FILE_COUNT = 3, MAX_CHUNKS = 4096, FILL = -7 };

/* A format that stores element (row, col) as row * COLS + col, and omits every seventh chunk. */
struct test_format {
    struct ht_chunk_store store;
    struct ht_store_group group;
    struct ht_layout layout;
    struct ht_codec_chain codecs;
    int64_t chunk_shape[2];
    struct ht_chunk_location locations[MAX_CHUNKS];
};

static bool is_chunk_absent(int64_t index)
{
    return index % 7 == 5;
}

static void get_file_path(const struct ht_chunk_store *, uint32_t file_index, char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, "chunks.%u", file_index);
}

static bool locate_chunks(const struct ht_chunk_store *store, struct ht_interval indices,
                          struct ht_chunk_location *locations, struct ht_error *)
{
    memcpy(locations, &((const struct test_format *)store)->locations[indices.start],
           (size_t)indices.count * sizeof *locations);
    return true;
}

static void reject_reference_read(const struct ht_chunk_store *, const struct ht_hyperslab *,
                                  struct ht_error *error)
{
    ht_record_error(error, HT_FAILED, "the store fell back to read_reference");
}

static void append_chunk(struct test_format *format, struct ht_codec_context *context,
                         int64_t index, int64_t top, int64_t left)
{
    static int32_t elements[ROWS * COLS];
    const bool clips = format->store.clips_edge_chunks;
    const int64_t height = ht_min(format->chunk_shape[0], clips ? ROWS - top : ROWS);
    const int64_t width = ht_min(format->chunk_shape[1], clips ? COLS - left : COLS);
    for (int64_t i = 0; i < height * width; i++)
        elements[i] = (int32_t)((top + i / width) * COLS + left + i % width);
    struct ht_bytes encoded = {elements, (size_t)(height * width) * sizeof *elements};
    assert_int_equal(
        ht_codec_chain_encode(context, &format->codecs, encoded, &encoded, &(struct ht_error){}),
        HT_OK);
    /* Each file is padded, so that chunks of different files have adjacent offsets. */
    const uint32_t file_index = 1 + (uint32_t)(index / 2 % FILE_COUNT);
    const struct ht_chunk_location *previous = &format->locations[ht_max(index - 1, 0)];
    const int64_t offset = index ? previous->offset + (int64_t)previous->byte_count : 0;
    format->locations[index] = (struct ht_chunk_location){
        offset, is_chunk_absent(index) ? 0 : encoded.size, file_index, 0};
    char path[PATH_MAX];
    get_file_path(nullptr, file_index, path);
    FILE *file = fopen(path, index < 2 * FILE_COUNT && index % 2 == 0 ? "w" : "r+");
    if (!file) {
        fail_msg("cannot open %s", path);
        return;
    }
    assert_int_equal(fseek(file, offset, SEEK_SET), 0);
    assert_int_equal(fwrite(encoded.data, 1, encoded.size, file), encoded.size);
    assert_int_equal(fclose(file), 0);
}

static struct test_format *create_format(const int64_t chunk_shape[2], bool is_compressed,
                                         bool clips_edge_chunks)
{
    struct test_format *format = calloc(1, sizeof *format);
    struct ht_error error = {};
    assert_non_null(format);
    ht_layout_init(&format->layout, 2, (int64_t[]){ROWS, COLS}, nullptr, &error);
    memcpy(format->chunk_shape, chunk_shape, sizeof format->chunk_shape);
    if (is_compressed)
        format->codecs = ht_codec_chain_create_compressor(HT_CODEC_ZSTD, 1, sizeof(int32_t));
    format->store = (struct ht_chunk_store){
        .label = "the array",
        .layout = &format->layout,
        .dtype = HT_I32,
        .get_file_path = get_file_path,
        .chunk_shape = format->chunk_shape,
        .chunk_bytes = (size_t)(chunk_shape[0] * chunk_shape[1]) * sizeof(int32_t),
        .clips_edge_chunks = clips_edge_chunks,
        .codecs = &format->codecs,
        .locate_chunks = locate_chunks,
        .read_reference = reject_reference_read};
    memcpy(&format->store.fill_element, &(int32_t){FILL}, sizeof(int32_t));
    ht_store_group_add(&format->group, &format->store);
    assert_int_equal(ht_chunk_store_init(&format->store, &error), HT_OK);
    assert_int_equal(ht_store_group_start(&format->group, &error), HT_OK);
    struct ht_codec_context *context = ht_codec_pool_acquire(format->group.codec_pool);
    for (int64_t top = 0, index = 0; top < ROWS; top += chunk_shape[0])
        for (int64_t left = 0; left < COLS; left += chunk_shape[1])
            append_chunk(format, context, index++, top, left);
    ht_codec_context_release(context);
    return format;
}

static void free_format(struct test_format *format)
{
    ht_chunk_store_release(&format->store);
    ht_store_group_release(&format->group);
    free(format);
}

static int check_region(const struct test_format *format, int64_t top, int64_t left,
                        struct ht_error *error)
{
    static int32_t elements[ROWS * COLS];
    const struct ht_region region = {{0, 1}, {top, ROWS - top}, {left, COLS - left}};
    const struct ht_array_view view = ht_view_make_dense(elements, HT_I32, region);
    const int status = ht_chunk_store_read_view(&format->store, format->store.read, &view, error);
    for (int64_t i = 0; status == HT_OK && i < ht_region_count_elements(region); i++) {
        const int64_t row = top + i / region.cols.count, col = left + i % region.cols.count;
        const int64_t index =
            row / format->chunk_shape[0] * ht_ceil_div(COLS, format->chunk_shape[1]) +
            col / format->chunk_shape[1];
        assert_int_equal(elements[i], is_chunk_absent(index) ? FILL : row * COLS + col);
    }
    return status;
}

static void test_chunks_in_several_files_with_any_edges(void **)
{
    static const int64_t shapes[][2] = {{7, 9}, {16, COLS}, {64, 64}, {128, 150}, {ROWS, 200}};
    struct rng rng = {1};
    for (int i = 0; i < 4 * HT_COUNT(shapes); i++) {
        struct test_format *format = create_format(shapes[i / 4], i & 1, i & 2);
        struct ht_error error = {};
        assert_int_equal(check_region(format, 0, 0, &error), HT_OK);
        const int top = rng_generate_integer(&rng, 1, ROWS - 1);
        const int left = rng_generate_integer(&rng, 1, COLS - 1);
        assert_int_equal(check_region(format, top, left, &error), HT_OK);
        free_format(format);
    }
}

static void test_missing_or_short_file_is_an_error(void **)
{
    struct test_format *format = create_format((int64_t[]){64, 64}, true, false);
    struct ht_error short_error = {}, missing_error = {};
    assert_int_equal(truncate("chunks.1", 10), 0);
    assert_int_equal(check_region(format, 0, 0, &short_error), HT_FAILED);
    assert_string_equal(short_error.message, "cannot read the array: the file is truncated");
    assert_int_equal(remove("chunks.1"), 0);
    assert_int_equal(check_region(format, 0, 0, &missing_error), HT_FAILED);
    assert_non_null(strstr(missing_error.message, "cannot open chunks.1"));
    free_format(format);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_chunks_in_several_files_with_any_edges),
        cmocka_unit_test(test_missing_or_short_file_is_an_error),
    };
    return cmocka_run_group_tests(tests, fixture_enter_directory, fixture_remove_directory);
}
