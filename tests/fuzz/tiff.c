/* A libFuzzer target for the TIFF reader. An input that starts as a TIFF is the file. Any other is
 * put into a small valid file: its first bytes override tags, and the rest is the tiles and also
 * the description, GDAL's metadata, the GeoKeys or a sidecar. Where the chunk store and libtiff
 * both read a checksummed or uncompressed image, they must agree. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "io/tiff/directory.h"
#include "io/tiff/input.h"

enum { MAX_ELEMENTS = 1 << 16, OVERRIDE_COUNT = 3, PREFIX_BYTES = 1 + 2 * OVERRIDE_COUNT };

static char directory[] = "/tmp/halotile-fuzz-XXXXXX";
static const char *const names[] = {"in.tif", "in.tif.aux.xml", "in.tfw"};

static const char *get_path(int index)
{
    static char paths[HT_COUNT(names)][64];
    snprintf(paths[index], sizeof paths[index], "%s/%s", directory, names[index]);
    return paths[index];
}

static void remove_files(void)
{
    for (int i = 0; i < HT_COUNT(names); i++)
        unlink(get_path(i));
}

static void remove_directory(void)
{
    remove_files();
    rmdir(directory);
}

static void append_bytes(int index, const void *data, size_t size)
{
    FILE *file = fopen(get_path(index), "ae");
    if (!file || fwrite(data, 1, size, file) != size || fclose(file) != 0)
        abort();
}

static json_t *create_fields(const uint8_t *prefix, const uint8_t *body, size_t size)
{
    static const int tags[][2] = {
        {TIFFTAG_IMAGEWIDTH, 9},   {TIFFTAG_IMAGELENGTH, 20},  {TIFFTAG_TILEWIDTH, 16},
        {TIFFTAG_TILELENGTH, 16},  {TIFFTAG_BITSPERSAMPLE, 1}, {TIFFTAG_SAMPLESPERPIXEL, 1},
        {TIFFTAG_COMPRESSION, 1},  {TIFFTAG_PREDICTOR, 1},     {TIFFTAG_SAMPLEFORMAT, 1},
        {TIFFTAG_PLANARCONFIG, 1}, {TIFFTAG_PHOTOMETRIC, 1},   {TIFFTAG_FILLORDER, 1}};
    json_t *fields = json_object(), *keys = json_array();
    for (int i = 0; i < HT_COUNT(tags); i++)
        ht_tiff_set_field(fields, tags[i][0], TIFF_SHORT, json_integer(tags[i][1]));
    for (int i = 0; i < OVERRIDE_COUNT; i++)
        if (prefix[1 + 2 * i] < HT_COUNT(tags))
            ht_tiff_set_field(fields, tags[prefix[1 + 2 * i]][0], TIFF_SHORT,
                              json_integer(prefix[2 + 2 * i]));
    for (size_t i = 0; i + 1 < size; i += 2)
        json_array_append_new(keys, json_integer(body[i] | body[i + 1] << 8));
    const int part = *prefix % 6;
    ht_tiff_set_field(part == 3 ? fields : nullptr, HT_TAG_GEOKEYS, TIFF_SHORT, keys);
    if (part < 3)
        ht_tiff_set_field(
            fields,
            (int[]){TIFFTAG_IMAGEDESCRIPTION, HT_TAG_GDAL_METADATA, HT_TAG_GDAL_NODATA}[part],
            TIFF_ASCII, json_stringn_nocheck((const char *)body, size));
    if (part > 3)
        append_bytes(part - 3, body, size);
    return fields;
}

static void write_wrapped_file(const uint8_t *prefix, const uint8_t *body, size_t size)
{
    enum { HEADER_BYTES = 16, PAGE_COUNT = 2 };
    json_t *fields = create_fields(prefix, body, size);
    const struct ht_interval tiles[] = {{HEADER_BYTES, (int64_t)size},
                                        {HEADER_BYTES, (int64_t)size}};
    const int64_t start = HEADER_BYTES + (int64_t)size,
                  capacity = PAGE_COUNT * (512 + (int64_t)size);
    struct ht_tiff_index index = {false, start, calloc((size_t)capacity + 64, 1), start,
                                  start + capacity};
    if (!index.data)
        abort();
    for (int page = 0; page < PAGE_COUNT; page++)
        ht_tiff_index_append(&index, fields, tiles, HT_COUNT(tiles), false);
    uint8_t header[HEADER_BYTES] = {};
    ht_tiff_format_header(&index, header);
    append_bytes(0, header, sizeof header);
    append_bytes(0, body, size);
    append_bytes(0, index.data, (size_t)(index.table_end - start));
    free(index.data);
    json_decref(fields);
}

static void compare_reads(struct ht_input *input)
{
    static uint64_t elements[2][MAX_ELEMENTS];
    struct ht_source *source = &input->source;
    const struct ht_region region = ht_region_from_shape(source->shape);
    if ((double)source->shape.frames * (double)source->shape.rows * (double)source->shape.cols >
            MAX_ELEMENTS ||
        source->storage.chunk_bytes + source->storage.reference_read_bytes > 64 << 20)
        return;
    bool are_both_read = true;
    for (int i = 0; i < 2; i++) {
        const struct ht_array_view view =
            ht_view_make_dense(elements[i], source->encoding.dtype, region);
        are_both_read &= (i ? source->read_reference : source->read)(source, &view,
                                                                     &(struct ht_error){}) == HT_OK;
    }
    json_t *datasets;
    if (!are_both_read || ht_tiff_describe_file(input->file, nullptr, nullptr, &datasets,
                                                &(struct ht_error){}) != HT_OK)
        return;
    const json_t *codecs = json_object_get(json_array_get(datasets, 0), "codecs");
    const char *codec = json_string_value(json_array_get(codecs, json_array_size(codecs) - 1));
    if ((!codec || strcmp(codec, "gzip") == 0) &&
        memcmp(elements[0], elements[1],
               (size_t)ht_region_count_elements(region) *
                   ht_dtype_get_size(source->encoding.dtype)) != 0)
        abort();
    json_decref(datasets);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static bool has_directory;
    if (!has_directory && (!mkdtemp(directory) || atexit(remove_directory) != 0))
        abort();
    has_directory = true;
    if (size <= PREFIX_BYTES)
        return 0;
    remove_files();
    if (data[0] == data[1] && (data[0] == 'I' || data[0] == 'M'))
        append_bytes(0, data, size);
    else
        write_wrapped_file(data, data + PREFIX_BYTES, size - PREFIX_BYTES);
    struct ht_input *input;
    struct ht_error err = {};
    const struct ht_input_spec spec = {.file = get_path(0), .options = &(struct ht_read_options){}};
    if (ht_tiff_open_input(&spec, &input, &err) == HT_OK)
        compare_reads(input);
    else if (err.status == HT_OK)
        abort();
    ht_tiff_close_input(input);
    return 0;
}
