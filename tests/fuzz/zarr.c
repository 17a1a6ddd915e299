/* Fuzzes Zarr's metadata, and the two readers of its chunks. An input selects a valid document,
 * and then has members that replace its own, a zero byte, and the content of the first file. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "io/util/file_tree.h"
#include "io/zarr/ome.h"
#include "io/zarr/reader.h"

enum { MAX_ELEMENTS = 4096 };

static const char *const documents[] = {
    "{\"zarr_format\":2,\"shape\":[2,3],\"chunks\":[2,3],\"dtype\":\">u2\",\"order\":\"F\"}",
    "{\"zarr_format\":2,\"shape\":[3],\"chunks\":[3],\"dtype\":\"|O\"}",
    "{\"zarr_format\":2,\"shape\":[2],\"chunks\":[2],\"dtype\":\"<U2\"}",
    ("{\"zarr_format\":3,\"shape\":[2,3],\"data_type\":\"uint8\",\"chunk_key_encoding\":\"v2\","
     "\"chunk_grid\":{\"name\":\"regular\",\"configuration\":{\"chunk_shape\":[2,4]}},"
     "\"codecs\":[{\"name\":\"sharding_indexed\",\"configuration\":{\"chunk_shape\":[2,2],"
     "\"codecs\":[\"bytes\"],\"index_codecs\":[\"bytes\"]}}]}"),
    "{}"};

static char directory[] = "/tmp/halotile-fuzz-XXXXXX";

static void remove_directory(void)
{
    ht_remove_file_tree(AT_FDCWD, directory);
}

static void write_first_file(const struct ht_zarr_array *array, struct ht_bytes content)
{
    struct ht_error err = {};
    struct ht_file root = {open(directory, O_RDONLY | O_CLOEXEC), directory}, file;
    struct ht_chunk_grid grid = {.rank = array->rank};
    char key[PATH_MAX];
    for (int axis = 0; axis < array->rank; axis++) {
        grid.axes[axis] = axis;
        grid.chunk_shape[axis] = grid.counts[axis] = 1;
    }
    ht_chunk_grid_format_key(&grid, 0, array->key_prefix, array->key_separator, key);
    ht_remove_file_tree(root.fd, "c");
    ht_remove_file_tree(root.fd, "0");
    if (ht_file_create_with_parents(&file, &root, key, O_TRUNC, &err) == HT_OK)
        ht_file_write(&file, 0, content.data, content.size, &err);
    ht_file_close_unchecked(&file);
    ht_file_close_unchecked(&root);
}

/* If both readers succeed, they must agree. */
static void compare_readers(const struct ht_zarr_array *array)
{
    static uint64_t elements[2][MAX_ELEMENTS];
    struct ht_error err = {};
    struct ht_layout layout;
    struct ht_zarr_reader reader = {};
    if (ht_layout_init(&layout, array->rank, array->dims, nullptr, &err) != HT_OK)
        return;
    const int64_t count = ht_compute_product(array->rank, array->dims);
    const struct ht_region region = ht_region_from_shape(ht_layout_get_shape(&layout));
    if (count > 0 && count <= MAX_ELEMENTS &&
        ht_zarr_reader_init(&reader, array, &layout, directory, "it", &err) == HT_OK) {
        bool succeeded = true;
        for (int i = 0; i < 2; i++) {
            const struct ht_array_view view = ht_view_make_dense(elements[i], array->dtype, region);
            succeeded &= ht_chunk_store_read_view(
                             &reader.store, i ? reader.store.read_reference : reader.store.read,
                             &view, &(struct ht_error){}) == HT_OK;
        }
        if (succeeded &&
            memcmp(elements[0], elements[1], (size_t)count * array->element_bytes) != 0)
            abort();
    }
    ht_zarr_reader_release(&reader);
}

static void read_image(const json_t *document)
{
    struct ht_dimension dimensions[HT_MAX_RANK];
    const struct ht_zarr_location location = {
        .ome = document, .multiscale = document, .level = document};
    ht_ome_read_dimensions(&location, 2, "it", dimensions, nullptr, &(struct ht_error){});
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static bool has_directory;
    if (!has_directory)
        has_directory = mkdtemp(directory) && atexit(remove_directory) == 0;
    if (size == 0)
        return 0;
    json_t *document = json_loads(documents[*data++ % HT_COUNT(documents)], 0, nullptr);
    const size_t length = strnlen((const char *)data, --size), skipped = length + (length < size);
    json_object_update_new(document,
                           ht_zarr_parse_json((const char *)data, length, &(json_error_t){}));
    struct ht_zarr_array array;
    if (ht_zarr_array_parse(&array, document, "it", &(struct ht_error){}) == HT_OK &&
        ht_zarr_array_get_chunk_bytes(&array) <= MAX_ELEMENTS) {
        write_first_file(&array, (struct ht_bytes){data + skipped, size - skipped});
        json_decref(ht_zarr_read_values(&array, directory));
        if (array.element == HT_ZARR_NUMBER)
            compare_readers(&array);
    }
    read_image(document);
    json_decref(ht_zarr_list_codec_names(document));
    free(ht_zarr_format_json(document));
    json_decref(document);
    return 0;
}
