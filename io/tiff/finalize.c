/* A plain TIFF gets its directories after the tiles, in place. A COG needs them first, and then the
 * tiles in order from the smallest level, so those are copied to a new file. */
#include "io/tiff/finalize.h"

#include <stdlib.h>
#include <string.h>

#include "io/chunk/hyperslab.h"
#include "io/codec/context.h"
#include "io/tiff/fields.h"
#include "io/util/number_text.h"
#include "kernels/core/threads.h"

/* By this text GDAL recognizes a COG. It promises each tile's size before it, and its last bytes
 * again after it. */
static const char cog_preamble[] = "GDAL_STRUCTURAL_METADATA_SIZE=000140 bytes\n"
                                   "LAYOUT=IFDS_BEFORE_DATA\n"
                                   "BLOCK_ORDER=ROW_MAJOR\n"
                                   "BLOCK_LEADER=SIZE_AS_UINT4\n"
                                   "BLOCK_TRAILER=LAST_4_BYTES_REPEATED\n"
                                   "KNOWN_INCOMPATIBLE_EDITION=NO\n ";

enum { GUARD_BYTES = 4, COPY_BYTES = 1 << 20, MAX_COPY_THREADS = 4 };

struct tiff_output {
    struct ht_writer *writer;
    struct ht_tiff_fields fields;
    int level_count;
    struct ht_tiff_level levels[HT_TIFF_MAX_LEVELS];
};

static void set_storage_fields(json_t *fields, const struct ht_storage_layout *storage,
                               int subfile_type)
{
    const int rank = storage->layout.rank;
    const struct ht_codec_chain *chain = &storage->codecs;
    const int sizes[][2] = {{TIFFTAG_IMAGELENGTH, TIFFTAG_TILELENGTH},
                            {TIFFTAG_IMAGEWIDTH, TIFFTAG_TILEWIDTH}};
    for (int i = 0; i < 2; i++) {
        ht_tiff_set_field(fields, sizes[i][0], TIFF_LONG,
                          json_integer(storage->layout.dims[rank - 2 + i]));
        ht_tiff_set_field(fields, sizes[i][1], TIFF_LONG,
                          json_integer(storage->block_dims[rank - 2 + i]));
    }
    if (subfile_type)
        ht_tiff_set_field(fields, TIFFTAG_SUBFILETYPE, TIFF_LONG, json_integer(subfile_type));
    const bool is_mask = subfile_type & FILETYPE_MASK;
    const enum ht_codec_kind kind = is_mask        ? HT_CODEC_ZLIB
                                    : chain->count ? chain->codecs[chain->count - 1].kind
                                                   : HT_CODEC_EXTERNAL;
    ht_tiff_set_field(fields, TIFFTAG_COMPRESSION, TIFF_SHORT,
                      json_integer(kind == HT_CODEC_ZLIB   ? COMPRESSION_ADOBE_DEFLATE
                                   : kind == HT_CODEC_ZSTD ? COMPRESSION_ZSTD
                                   : kind == HT_CODEC_LZW  ? COMPRESSION_LZW
                                                           : COMPRESSION_NONE));
    if (chain->count == 2 && !is_mask)
        ht_tiff_set_field(fields, TIFFTAG_PREDICTOR, TIFF_SHORT,
                          json_integer(chain->codecs[0].parameters[0]));
}

static json_t *create_level_fields(const struct tiff_output *output, int level_index)
{
    json_t *fields = json_copy(output->fields.common);
    set_storage_fields(fields, output->levels[level_index].storage,
                       level_index ? FILETYPE_REDUCEDIMAGE : 0);
    for (int tag = TIFFTAG_XRESOLUTION; level_index && tag <= TIFFTAG_YRESOLUTION; tag++)
        json_object_del(fields, ht_format_number(tag).text);
    return fields;
}

static int64_t append_image(const struct tiff_output *output, struct ht_tiff_index *index,
                            int level_index, int64_t page, const json_t *fields, bool is_child)
{
    const struct ht_tiff_level *level = &output->levels[level_index];
    const int64_t count = level->plane_tile_count * output->fields.samples;
    return ht_tiff_index_append(index, fields, level->tiles + page * count, count, is_child);
}

static void append_mask(const struct tiff_output *output, struct ht_tiff_index *index,
                        int level_index)
{
    const struct ht_tiff_level *level = &output->levels[level_index];
    if (!level->mask_tiles)
        return;
    json_t *fields = json_object();
    set_storage_fields(fields, level->storage,
                       FILETYPE_MASK | (level_index ? FILETYPE_REDUCEDIMAGE : 0));
    ht_tiff_set_field(fields, TIFFTAG_BITSPERSAMPLE, TIFF_SHORT, json_integer(1));
    ht_tiff_set_field(fields, TIFFTAG_PHOTOMETRIC, TIFF_SHORT, json_integer(PHOTOMETRIC_MASK));
    ht_tiff_index_append(index, fields, level->mask_tiles, level->plane_tile_count, false);
    json_decref(fields);
}

/* The levels of a single page follow it, as GDAL writes them. Otherwise they are its children. */
static void append_directories(const struct tiff_output *output, struct ht_tiff_index *index)
{
    const bool has_children =
        output->level_count > 1 && (output->fields.page_count > 1 || output->fields.is_ome);
    json_t *levels = json_array(), *first = create_level_fields(output, 0);
    json_object_update(first, output->fields.first);
    for (int level = 0; level < output->level_count; level++)
        json_array_append_new(levels, create_level_fields(output, level));
    for (int64_t page = 0; page < output->fields.page_count; page++) {
        json_t *fields = page ? json_array_get(levels, 0) : first,
               *children = has_children ? json_array() : nullptr;
        for (int level = 1; has_children && level < output->level_count; level++)
            json_array_append_new(
                children, json_integer(append_image(output, index, level, page,
                                                    json_array_get(levels, (size_t)level), true)));
        ht_tiff_set_field(fields, TIFFTAG_SUBIFD, TIFF_IFD8, children);
        append_image(output, index, 0, page, fields, false);
    }
    append_mask(output, index, 0);
    for (int level = 1; !has_children && level < output->level_count; level++)
        append_image(output, index, level, 0, json_array_get(levels, (size_t)level), false);
    for (int level = 1; !has_children && level < output->level_count; level++)
        append_mask(output, index, level);
    json_decref(first);
    json_decref(levels);
}

/* Returns an empty index whose `table_end` is at the end of the directories, and sets the end of
 * the tables. It is for BigTIFF if the file, with `data_bytes` of tiles, would reach 4 GiB. */
static struct ht_tiff_index measure_index(const struct tiff_output *output, bool is_cog,
                                          int64_t data_bytes, int64_t *end)
{
    for (bool is_big = false;; is_big = true) {
        const int64_t start =
            ht_round_up(is_cog ? (is_big ? 16 : 8) + (int64_t)strlen(cog_preamble) : data_bytes, 2);
        struct ht_tiff_index index = {is_big, start, .directory_end = start};
        append_directories(output, &index);
        *end = index.directory_end + index.table_end;
        if (is_big || *end + (is_cog ? data_bytes : 0) < UINT32_MAX)
            return (struct ht_tiff_index){is_big, start, .directory_end = start,
                                          .table_end = index.directory_end};
    }
}

static int write_index(const struct tiff_output *output, struct ht_tiff_index index, int64_t end,
                       const char *preamble, const struct ht_file *file, struct ht_error *err)
{
    uint8_t header[16 + sizeof cog_preamble] = {};
    index.data = calloc((size_t)(end - index.start) + 1, 1);
    if (!index.data)
        return ht_fail_out_of_memory(err);
    append_directories(output, &index);
    stpcpy((char *)header + ht_tiff_format_header(&index, header), preamble);
    int status = ht_file_write(file, 0, header, sizeof header, err);
    if (status == HT_OK)
        status = ht_file_write(file, index.start, index.data, (size_t)(end - index.start), err);
    free(index.data);
    return status;
}

/* ---- COG ---- */

struct tile_copy {
    const struct ht_file *from, *to;
    struct ht_interval *sources;     /* in the order of the COG */
    int64_t *offsets;                /* in the COG, of each tile's leader and of the end */
    int64_t count, batch_size, next; /* the last is atomic */
    struct ht_error *err;
};

static void copy_tiles(void *user, int)
{
    struct tile_copy *copy = user;
    struct ht_codec_buffer buffer = {};
    for (int64_t first; ht_get_status(copy->err) == HT_OK &&
                        (first = __atomic_fetch_add(&copy->next, copy->batch_size,
                                                    __ATOMIC_RELAXED)) < copy->count;) {
        const int64_t end = ht_min(first + copy->batch_size, copy->count);
        const size_t batch_bytes = (size_t)(copy->offsets[end] - copy->offsets[first]);
        uint8_t *cursor = ht_codec_buffer_reserve(&buffer, batch_bytes);
        if (!cursor)
            (void)ht_fail_out_of_memory(copy->err);
        for (int64_t i = first; cursor && i < end; i++) {
            const int64_t bytes = copy->sources[i].count;
            memcpy(cursor, &bytes, GUARD_BYTES);
            if (ht_file_read(copy->from, copy->sources[i].start, cursor + GUARD_BYTES,
                             (size_t)bytes) != bytes)
                ht_file_report_errno(copy->from->label, "read", copy->err);
            cursor = mempcpy(cursor + GUARD_BYTES + bytes, cursor + bytes, GUARD_BYTES);
        }
        if (ht_get_status(copy->err) == HT_OK)
            ht_file_write(copy->to, copy->offsets[first], buffer.data, batch_bytes, copy->err);
    }
    free(buffer.data);
}

/* Lists the tiles in the order of a COG, and moves them to their offsets in it, from `start`. With
 * `copy->sources` nullptr, it only counts them. Returns the end. */
static int64_t place_tiles(struct tiff_output *output, struct tile_copy *copy, int64_t start)
{
    copy->count = 0;
    for (struct ht_tiff_level *level = output->levels + output->level_count;
         level-- > output->levels;)
        for (int64_t i = 0;
             i < level->tile_count + (level->mask_tiles ? level->plane_tile_count : 0);
             i++, copy->count++) {
            struct ht_interval *tile = i < level->tile_count
                                           ? &level->tiles[i]
                                           : &level->mask_tiles[i - level->tile_count];
            if (copy->sources) {
                copy->sources[copy->count] = *tile;
                copy->offsets[copy->count] = start;
                tile->start = start + GUARD_BYTES;
            }
            start += tile->count + 2 * GUARD_BYTES;
        }
    return start;
}

static int write_cog(struct tiff_output *output, struct ht_error *err)
{
    struct ht_writer *writer = output->writer;
    struct tile_copy copy = {&writer->store.payload.file, .err = err};
    const int64_t data_bytes = place_tiles(output, &copy, 0);
    int64_t index_end;
    const struct ht_tiff_index index = measure_index(output, true, data_bytes, &index_end);
    struct ht_file *file;
    copy.sources = calloc((size_t)copy.count + 1, sizeof *copy.sources);
    copy.offsets = calloc((size_t)copy.count + 1, sizeof *copy.offsets);
    int status = copy.sources && copy.offsets ? ht_writer_create_final_file(writer, &file, err)
                                              : ht_fail_out_of_memory(err);
    if (status == HT_OK)
        status = ht_file_reserve(file, index_end + data_bytes, err);
    if (status == HT_OK) {
        copy.offsets[copy.count] = place_tiles(output, &copy, index_end);
        status = write_index(output, index, index_end, cog_preamble, file, err);
    }
    if (status == HT_OK) {
        copy.to = file;
        copy.batch_size = ht_max(1, COPY_BYTES / ht_storage_layout_get_block_bytes(&writer->whole));
        ht_threads_run((int)ht_clamp(data_bytes / COPY_BYTES, 1,
                                     ht_min(writer->store.thread_count, MAX_COPY_THREADS)),
                       copy_tiles, &copy);
        status = ht_get_status(err);
    }
    free(copy.sources);
    free(copy.offsets);
    return status;
}

static int list_levels(struct tiff_output *output, int64_t *payload_end, struct ht_error *err)
{
    for (const struct ht_writer *array = output->writer; array; array = array->next) {
        const struct ht_storage_layout *storage = &array->whole;
        const int rank = storage->layout.rank;
        struct ht_tiff_level *level = &output->levels[output->level_count++];
        *level = (struct ht_tiff_level){storage, 1};
        for (int axis = rank - 2; axis < rank; axis++)
            level->plane_tile_count *=
                ht_ceil_div(storage->layout.dims[axis], storage->block_dims[axis]);
        level->tile_count =
            level->plane_tile_count * ht_compute_product(rank - 2, storage->layout.dims);
        *payload_end = array->store.payload.end;
        if (ht_writer_list_chunks(array, &level->tiles, err) != HT_OK)
            return ht_get_status(err);
    }
    return HT_OK;
}

int ht_tiff_finalize(struct ht_writer *writer, struct ht_error *err)
{
    struct tiff_output output = {writer};
    const struct ht_file *payload = &writer->store.payload.file;
    int64_t payload_end = 0, end;
    int status = ht_tiff_fields_create(&writer->spec, &output.fields, err);
    if (status == HT_OK)
        status = list_levels(&output, &payload_end, err);
    if (status == HT_OK && ht_tiff_carries_mask(&writer->spec))
        status = ht_tiff_append_mask(&writer->spec, output.levels, output.level_count, payload,
                                     &payload_end, err);
    if (status == HT_OK && writer->spec.options.format == HT_FORMAT_COG && !writer->shard_name) {
        status = write_cog(&output, err);
    } else if (status == HT_OK) {
        const struct ht_tiff_index index = measure_index(&output, false, payload_end, &end);
        status = write_index(&output, index, end, "", payload, err);
        if (status == HT_OK)
            status = ht_file_resize(payload, end, err);
    }
    for (int i = 0; i < output.level_count; i++) {
        free(output.levels[i].tiles);
        free(output.levels[i].mask_tiles);
    }
    ht_tiff_fields_release(&output.fields);
    return status;
}
