/* What a shard stores for its join. docs/outputs.md describes the format. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "io/checkpoint/shard.h"
#include "io/format.h"
#include "io/util/file_tree.h"

static const char trailer_magic[] = "HTSHARD2";

enum { MAX_SETTINGS_BYTES = 16 << 20 };

/* Ends a trailer, which is the journals, then the settings of each array as a JSON list. */
struct footer {
    int64_t settings_bytes;
    char magic[8];
};

/* The keys of version 1. Version 2 adds the others. */
#define SETTINGS_FORMAT "{si, si, si, s[III], si, s[ii], sb, sI, si, si, s[II], sb}"

#define FLAGS_FORMAT "{si, sb, sb, sb, sb, sb, sb, si}"

/* JSON has no unsigned integers, so the 64-bit words of a struct are stored as signed ones. */
static json_t *pack_words(const void *object, size_t bytes)
{
    json_t *words = json_array();
    for (size_t offset = 0; offset < bytes; offset += sizeof(json_int_t)) {
        json_int_t word;
        memcpy(&word, (const char *)object + offset, sizeof word);
        json_array_append_new(words, json_integer(word));
    }
    return words;
}

static bool unpack_words(const json_t *words, void *object, size_t bytes)
{
    if (json_array_size(words) * sizeof(json_int_t) != bytes)
        return false;
    for (size_t i = 0; i < json_array_size(words); i++) {
        const json_int_t word = json_integer_value(json_array_get(words, i));
        memcpy((char *)object + i * sizeof word, &word, sizeof word);
    }
    return true;
}

/* A format that chooses chunks from the input gets them stated in the join, which has another. */
static struct ht_write_options resolve_chunks(const struct ht_writer *array)
{
    const struct ht_storage_layout *whole = &array->whole;
    struct ht_write_options options = array->spec.options;
    if (!array->format->choose_storage)
        return options;
    options.chunk_rank = whole->layout.rank;
    memcpy(options.chunk_shape, whole->block_dims, sizeof options.chunk_shape);
    if (options.chunk_rank == 2) {
        options.chunk_shape[0] = whole->block_dims[whole->layout.row_axis];
        options.chunk_shape[1] = whole->block_dims[whole->layout.col_axis];
    }
    return options;
}

static void add_version_2_settings(json_t *settings, const struct ht_writer *array,
                                   const struct ht_write_options *options)
{
    const struct ht_output_spec *spec = &array->spec;
    int axes[3];
    int64_t axis_words[3];
    const size_t axis_count = (size_t)ht_layout_get_filtered_axes(&spec->layout, axes);
    for (size_t i = 0; i < axis_count; i++)
        axis_words[i] = axes[i];
    json_object_update_new(
        settings, json_pack(FLAGS_FORMAT, "format", (int)options->format, "pyramid",
                            options->has_pyramid, "has_compression", options->has_compression,
                            "is_default_level", options->is_default_level, "is_packed",
                            spec->is_packed, "is_angular", spec->is_angular, "keeps_encoding",
                            spec->derivation.keeps_encoding, "chunk_rank", options->chunk_rank));
    json_object_update_new(
        settings,
        json_pack("{so so so}", "filtered_axes",
                  pack_words(axis_words, axis_count * sizeof(int64_t)), "chunk_shape",
                  pack_words(options->chunk_shape, (size_t)options->chunk_rank * sizeof(int64_t)),
                  "packing",
                  pack_words((double[]){spec->scale, spec->offset}, 2 * sizeof(double))));
    if (array->output.has_statistics)
        json_object_set_new(settings, "statistics",
                            pack_words(&array->output.statistics, sizeof array->output.statistics));
}

static json_t *pack_settings(const struct ht_writer *writer, const struct ht_writer *array)
{
    const struct ht_output_spec *spec = &array->spec;
    const struct ht_write_options options = resolve_chunks(array);
    const struct ht_job_identity *identity = &writer->identity;
    json_t *settings =
        json_pack(SETTINGS_FORMAT, "version", HT_CHECKPOINT_VERSION, "index", options.shard.index,
                  "count", options.shard.count, "digests", (json_int_t)identity->inputs.stamp,
                  (json_int_t)identity->version_1_recipe, (json_int_t)identity->storage, "type",
                  (int)spec->dtype, "axes", spec->layout.row_axis, spec->layout.col_axis,
                  "has_fill", spec->has_fill, "fill_bits", (json_int_t)spec->fill.i64,
                  "compression", (int)options.compression, "level", options.level, "chunks",
                  (json_int_t)options.chunk_shape[0], (json_int_t)options.chunk_shape[1],
                  "replaces_only_own", spec->replaces_only_own);
    json_object_set_new(settings, "identity", pack_words(identity, sizeof *identity));
    add_version_2_settings(settings, array, &options);
    return settings;
}

char *ht_shard_format_settings(const struct ht_writer *writer)
{
    json_t *settings = pack_settings(writer, writer);
    char *text = json_dumps(settings, 0);
    json_decref(settings);
    return text;
}

/* A name need not be UTF-8, so it is stored as a list of bytes. */
static json_t *pack_name(const char *name)
{
    json_t *bytes = json_array();
    for (; *name; name++)
        json_array_append_new(bytes, json_integer((unsigned char)*name));
    return bytes;
}

static char *unpack_name(const json_t *bytes)
{
    char *name = calloc(json_array_size(bytes) + 1, 1);
    for (size_t i = 0; name && i < json_array_size(bytes); i++)
        name[i] = (char)json_integer_value(json_array_get(bytes, i));
    return name;
}

/* Adds what a format's own `read_shard` gives. */
static json_t *add_location(json_t *settings, const char *dataset, int rank, const int64_t *dims,
                            struct ht_interval journal)
{
    json_object_update_new(settings, json_pack("{so so so}", "dataset", pack_name(dataset), "dims",
                                               pack_words(dims, (size_t)rank * sizeof *dims),
                                               "journal", pack_words(&journal, sizeof journal)));
    return settings;
}

struct trailer {
    const struct ht_file *file;
    int64_t end;
};

static int append_bytes(struct trailer *trailer, const void *data, size_t bytes,
                        struct ht_error *err)
{
    trailer->end += (int64_t)bytes;
    return ht_file_write(trailer->file, trailer->end - (int64_t)bytes, data, bytes, err);
}

static int append_records(void *trailer, struct ht_journal_record *records, size_t count,
                          struct ht_error *err)
{
    return append_bytes(trailer, records, count * sizeof *records, err);
}

static int append_trailer(const struct ht_writer *writer, const struct ht_file *file,
                          struct ht_error *err)
{
    struct stat info = {};
    int status =
        fstat(file->fd, &info) == 0 ? HT_OK : ht_file_report_errno(file->label, "write", err);
    struct trailer trailer = {file, info.st_size};
    json_t *arrays = json_array();
    for (const struct ht_writer *array = writer; status == HT_OK && array; array = array->next) {
        const struct ht_layout *layout = &array->spec.layout;
        const int64_t start = trailer.end;
        status = ht_journal_reread(&array->store.journal, append_records, &trailer, err);
        json_array_append_new(
            arrays, add_location(pack_settings(writer, array), array->spec.dataset, layout->rank,
                                 layout->dims, (struct ht_interval){start, trailer.end - start}));
    }
    char *text = json_dumps(arrays, JSON_COMPACT);
    struct footer footer = {text ? (int64_t)strlen(text) : 0};
    memcpy(footer.magic, trailer_magic, sizeof footer.magic);
    if (status == HT_OK)
        status =
            text ? append_bytes(&trailer, text, strlen(text), err) : ht_fail_out_of_memory(err);
    free(text);
    json_decref(arrays);
    return status == HT_OK ? append_bytes(&trailer, &footer, sizeof footer, err) : status;
}

int ht_shard_write_trailer(const struct ht_writer *writer, struct ht_error *err)
{
    const struct ht_payload *payload = &writer->store.payload;
    if (!payload->files)
        return append_trailer(writer, &payload->file, err);
    struct ht_file file;
    int status =
        ht_file_create_with_parents(&file, &payload->file, HT_SHARD_TRAILER_NAME, O_TRUNC, err);
    if (status == HT_OK)
        status = append_trailer(writer, &file, err);
    return ht_file_close(&file, err) == HT_OK ? status : HT_FAILED;
}

int ht_shard_open_journal_file(const char *path, struct ht_file *file, struct ht_error *err)
{
    struct ht_file directory = {.fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
    const bool is_directory = directory.fd >= 0;
    const int status = ht_file_open(file, is_directory ? directory.fd : AT_FDCWD,
                                    is_directory ? HT_SHARD_TRAILER_NAME : path,
                                    O_RDONLY | O_NONBLOCK, 0, path, err);
    ht_file_close_unchecked(&directory);
    return status;
}

/* Returns the list of settings, or nullptr if there is no trailer. */
static json_t *read_trailer(const char *path)
{
    struct ht_error ignored = {};
    struct ht_file file;
    struct stat info;
    struct footer footer = {};
    json_t *arrays = nullptr;
    if (ht_shard_open_journal_file(path, &file, &ignored) == HT_OK && fstat(file.fd, &info) == 0) {
        const int64_t end = info.st_size - (int64_t)sizeof footer;
        ht_file_read(&file, end, &footer, sizeof footer);
        const size_t bytes = (size_t)footer.settings_bytes;
        const bool has_trailer = memcmp(footer.magic, trailer_magic, sizeof footer.magic) == 0 &&
                                 bytes <= MAX_SETTINGS_BYTES;
        char *text = has_trailer ? malloc(bytes + 1) : nullptr;
        if (text && ht_file_read(&file, end - (int64_t)bytes, text, bytes) == (int64_t)bytes)
            arrays = json_loadb(text, bytes, 0, nullptr);
        free(text);
    }
    ht_file_close_unchecked(&file);
    return arrays;
}

/* Leaves `*arrays` nullptr if the file is not a shard. */
static int read_settings(const char *path, json_t **arrays, struct ht_error *err)
{
    *arrays = read_trailer(path);
    const struct ht_output_format *format = *arrays ? nullptr : ht_find_input_format(path)->output;
    if (!format || !format->read_shard)
        return HT_OK;
    struct ht_shard_contents contents = {};
    const int status = format->read_shard(path, &contents, err);
    json_t *settings = contents.settings ? json_loads(contents.settings, 0, nullptr) : nullptr;
    if (settings)
        *arrays = json_pack("[o]", add_location(settings, contents.dataset, contents.rank,
                                                contents.dims, contents.journal));
    free(contents.settings);
    free(contents.dataset);
    return status;
}

/* Returns the count of words in the list `key`, or -1 if it exceeds `capacity`. */
static int unpack_list(const json_t *settings, const char *key, int64_t *words, size_t capacity)
{
    const json_t *list = json_object_get(settings, key);
    const size_t count = json_array_size(list);
    return count <= capacity && unpack_words(list, words, count * sizeof *words) ? (int)count : -1;
}

static bool unpack_layout(const json_t *settings, int axes[3], struct ht_layout *layout)
{
    struct ht_error ignored = {};
    int64_t dims[HT_MAX_RANK], axis_words[3];
    const int rank = unpack_list(settings, "dims", dims, HT_MAX_RANK);
    const int axis_count = unpack_list(settings, "filtered_axes", axis_words, 3);
    for (int i = 0; i < axis_count; i++)
        axes[i] = (int)axis_words[i];
    return axis_count >= 0 && ht_layout_init_axes(layout, rank, dims,
                                                  axis_count ? axis_count
                                                  : rank > 1 ? 2
                                                             : 1,
                                                  rank > 1 ? axes : nullptr, &ignored) == HT_OK;
}

/* Earlier shards lack these keys, which are then zeros. */
static bool unpack_flags(json_t *settings, struct ht_output_spec *spec)
{
    struct ht_write_options *options = &spec->options;
    int format = 0, flags[6] = {};
    double packing[2] = {};
    json_unpack(settings, FLAGS_FORMAT, "format", &format, "pyramid", &flags[0], "has_compression",
                &flags[1], "is_default_level", &flags[2], "is_packed", &flags[3], "is_angular",
                &flags[4], "keeps_encoding", &flags[5], "chunk_rank", &options->chunk_rank);
    unpack_words(json_object_get(settings, "packing"), packing, sizeof packing);
    options->format = (enum ht_format_choice)format;
    options->has_pyramid = flags[0];
    options->has_compression = flags[1];
    options->is_default_level = flags[2];
    spec->is_packed = flags[3];
    spec->is_angular = flags[4];
    spec->derivation.keeps_encoding = flags[5];
    spec->scale = packing[0];
    spec->offset = packing[1];
    bool is_valid = (unsigned)format <= HT_FORMAT_ZARR3 &&
                    unpack_list(settings, "chunk_shape", options->chunk_shape, HT_MAX_RANK) ==
                        options->chunk_rank;
    for (int axis = 0; axis < HT_MAX_RANK; axis++)
        is_valid &= options->chunk_shape[axis] >= 0;
    return is_valid;
}

static bool unpack_settings(json_t *settings, struct ht_shard *shard, struct ht_shard_array *array,
                            struct ht_output_spec *spec)
{
    json_int_t digests[3], fill, chunks[2];
    int dtype, has_fill, compression, level, replaces_only_own, axes[3];
    array->dataset = unpack_name(json_object_get(settings, "dataset"));
    if (!array->dataset ||
        json_unpack(settings, SETTINGS_FORMAT, "version", &shard->version, "index",
                    &shard->partition.index, "count", &shard->partition.count, "digests",
                    &digests[0], &digests[1], &digests[2], "type", &dtype, "axes", &axes[0],
                    &axes[1], "has_fill", &has_fill, "fill_bits", &fill, "compression",
                    &compression, "level", &level, "chunks", &chunks[0], &chunks[1],
                    "replaces_only_own", &replaces_only_own) != 0)
        return false;
    shard->identity = (struct ht_job_identity){.inputs.stamp = (uint64_t)digests[0],
                                               .version_1_recipe = (uint64_t)digests[1],
                                               .storage = (uint64_t)digests[2]};
    array->has_statistics = unpack_words(json_object_get(settings, "statistics"),
                                         &array->statistics, sizeof array->statistics);
    *spec = (struct ht_output_spec){
        .dataset = array->dataset,
        .dtype = (enum ht_dtype)dtype,
        .has_fill = has_fill,
        .fill.i64 = fill,
        .options = {(enum ht_compression)compression, level, .chunk_shape = {chunks[0], chunks[1]}},
        .replaces_only_own = replaces_only_own};
    return (unsigned)dtype < HT_DTYPE_COUNT && (unsigned)compression <= HT_BLOSC &&
           unpack_flags(settings, spec) && unpack_layout(settings, axes, &spec->layout) &&
           unpack_words(json_object_get(settings, "journal"), &array->journal,
                        sizeof array->journal) &&
           (shard->version == 1 || (shard->version == HT_CHECKPOINT_VERSION &&
                                    unpack_words(json_object_get(settings, "identity"),
                                                 &shard->identity, sizeof shard->identity)));
}

int ht_shard_read(const char *path, struct ht_shard *shard, struct ht_output_spec **specs,
                  struct ht_error *err)
{
    json_t *arrays;
    *shard = (struct ht_shard){.file_identity = ht_file_get_identity(AT_FDCWD, path)};
    const int status = read_settings(path, &arrays, err);
    const size_t count = json_array_size(arrays);
    bool is_valid = count > 0 && count <= HT_MAX_OUTPUT_ARRAYS;
    shard->arrays = is_valid ? calloc(count, sizeof *shard->arrays) : nullptr;
    struct ht_output_spec *unpacked = shard->arrays ? calloc(count, sizeof *unpacked) : nullptr;
    is_valid = unpacked != nullptr;
    for (size_t i = 0; is_valid && i < count; i++) {
        is_valid = unpack_settings(json_array_get(arrays, i), shard,
                                   &shard->arrays[shard->array_count++], &unpacked[i]);
        unpacked[i].next = i + 1 < count ? &unpacked[i + 1] : nullptr;
    }
    json_decref(arrays);
    if (specs)
        *specs = unpacked;
    else
        free(unpacked);
    if (status != HT_OK || is_valid)
        return status;
    return ht_fail(err, HT_FAILED,
                   "%s is not a shard that this version of halotile can read; run that shard "
                   "again with --force",
                   path);
}

void ht_shard_release(struct ht_shard *shard)
{
    for (int i = 0; i < shard->array_count; i++)
        free(shard->arrays[i].dataset);
    free(shard->arrays);
    shard->arrays = nullptr;
    shard->array_count = 0;
}
