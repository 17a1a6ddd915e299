/* An output before anything is written: its arrays, their geometry and the initial checks. */
#include <omp.h>
#include <stdlib.h>
#include <string.h>

#include "io/checkpoint/import.h"
#include "io/checkpoint/pyramid.h"
#include "io/checkpoint/shard.h"
#include "io/format.h"

static int resolve_names(struct ht_writer *writer, struct ht_error *err)
{
    const struct ht_output_spec *spec = &writer->spec;
    const struct ht_file_format *format, *linked_format;
    int status = ht_choose_output_format(spec->file, spec->options.format, &format, err);
    if (status != HT_OK)
        return status;
    writer->format = format->output;
    if (spec->options.shard.count)
        writer->shard_name = ht_shard_format_name(spec->file, spec->options.shard);
    if (spec->options.shard.count && !writer->shard_name)
        return ht_fail_out_of_memory(err);
    writer->output.file = writer->shard_name ? writer->shard_name : spec->file;
    status = ht_target_init(&writer->target, spec, writer->output.file, err);
    /* The name may be a symbolic link to one of another format. */
    if (status == HT_OK && !writer->shard_name)
        status =
            ht_choose_output_format(writer->target.path, spec->options.format, &linked_format, err);
    if (status != HT_OK)
        return status;
    if (!writer->shard_name && linked_format != format && linked_format->output->choose_storage)
        return ht_fail(err, HT_USAGE, "%s is a link to %s, which names another format", spec->file,
                       writer->target.path);
    writer->checkpoint.label = writer->output.file;
    writer->checkpoint.is_private = writer->target.is_replacing;
    writer->checkpoint.path = ht_checkpoint_get_path(writer->target.path);
    return writer->checkpoint.path ? HT_OK : ht_fail_out_of_memory(err);
}

static int choose_storage(struct ht_writer *array, struct ht_error *err)
{
    struct ht_output_spec *spec = &array->spec;
    const struct ht_write_options *options = &spec->options;
    if (!spec->dataset && spec->input_count && array->format->choose_dataset)
        spec->dataset = array->format->choose_dataset(spec);
    if (!spec->dataset)
        spec->dataset =
            spec->input_count ? spec->inputs[0]->dataset : array->format->default_dataset;
    int status = ht_storage_layout_init(&array->whole, spec, err);
    if (status != HT_OK)
        return status;
    if (array->format->choose_storage)
        status = array->format->choose_storage(spec, &array->whole, err);
    else if (options->has_pyramid)
        status =
            ht_fail(err, HT_USAGE, "--pyramid needs a TIFF or Zarr output, not %s", spec->file);
    else if (options->compression > HT_LZ4)
        status = ht_fail(err, HT_USAGE, "--compress: an HDF5 output takes gzip, zstd or lz4");
    return status == HT_OK ? ht_storage_layout_check(&array->whole, err) : status;
}

/* `previous` is nullptr for the first array, `writer`. */
static int init_store(const struct ht_writer *writer, struct ht_writer *array,
                      const struct ht_writer *previous, struct ht_error *err)
{
    const struct ht_output_spec *spec = &array->spec;
    struct ht_store *store = &array->store;
    struct ht_partition_slice slice =
        ht_storage_layout_get_slice(&array->whole, spec->options.shard);
    if (writer->virtual_shards) {
        slice.storage.layout.dims[slice.storage.layout.col_axis] = 0;
        slice.region.cols.count = 0;
    }
    store->payload = ht_payload_create(&slice, previous ? &previous->store.payload : nullptr);
    store->journal = ht_journal_create(&slice.storage);
    store->codecs = writer->store.codecs;
    store->array_index = previous ? previous->store.array_index + 1 : 0;
    store->thread_count = ht_limit_import_threads(
        spec->threads > 0 ? spec->threads : omp_get_max_threads(), spec->memory_bytes);
    array->output.file = writer->output.file;
    array->output.dataset = spec->dataset;
    ht_writer_init_sink(array);
    if (store->array_index >= HT_MAX_OUTPUT_ARRAYS)
        return ht_fail(err, HT_USAGE, "%s would exceed the limit of %d arrays, with pyramid levels",
                       spec->file, HT_MAX_OUTPUT_ARRAYS);
    if (!array->format->get_chunk_prefix)
        return HT_OK;
    store->payload.files =
        ht_chunk_files_create(&array->whole, array->format->get_chunk_prefix(array));
    return store->payload.files ? HT_OK : ht_fail_out_of_memory(err);
}

/* Links a new writer to `*link`. */
static struct ht_writer *allocate_writer(const struct ht_output_spec *spec,
                                         const struct ht_output_format *format,
                                         struct ht_writer **link)
{
    *link = malloc(sizeof **link);
    if (*link)
        **link = (struct ht_writer){.spec = *spec,
                                    .format = format,
                                    .checkpoint = HT_CHECKPOINT_INITIALIZER,
                                    .store = {.payload.file.fd = -1, .journal.file.fd = -1},
                                    .final_file.fd = -1};
    return *link;
}

/* Adds the levels of `*last`, and advances it to the smallest. */
static int add_levels(const struct ht_writer *writer, struct ht_writer **last, struct ht_error *err)
{
    struct ht_writer *base = *last;
    struct ht_storage_layout storage = base->whole;
    while (storage.has_pyramid && !writer->shard_name && ht_pyramid_halve_layout(&storage)) {
        struct ht_writer *parent = *last;
        if (!allocate_writer(&base->spec, base->format, &parent->next))
            return ht_fail_out_of_memory(err);
        struct ht_writer *level = *last = parent->next;
        level->level = parent->level + 1;
        level->whole = storage;
        level->spec.layout = storage.layout;
        const int status = init_store(writer, level, parent, err);
        if (status != HT_OK)
            return status;
    }
    return *last == base ? HT_OK : ht_pyramid_create(base, err);
}

static void copy_file_settings(const struct ht_output_spec *first, struct ht_output_spec *spec)
{
    const struct ht_write_options own = spec->options;
    spec->file = first->file;
    spec->options = first->options;
    if (own.chunk_shape[0]) { /* a join states each array's chunks */
        memcpy(spec->options.chunk_shape, own.chunk_shape, sizeof own.chunk_shape);
        spec->options.chunk_rank = own.chunk_rank;
    }
    spec->replaces_only_own = first->replaces_only_own;
    spec->rank = first->rank;
    spec->threads = first->threads;
    spec->memory_bytes = first->memory_bytes;
}

static int create_arrays(struct ht_writer *writer, struct ht_error *err)
{
    for (struct ht_writer *array = writer, *last = nullptr;;) {
        int status = choose_storage(array, err);
        if (status == HT_OK)
            status = init_store(writer, array, last, err);
        last = array;
        if (status == HT_OK)
            status = add_levels(writer, &last, err);
        if (status != HT_OK || !array->spec.next)
            return status;
        struct ht_writer *next = allocate_writer(array->spec.next, writer->format, &last->next);
        if (!next)
            return ht_fail_out_of_memory(err);
        copy_file_settings(&writer->spec, &next->spec);
        array->spec.next = &next->spec;
        array->output.next = &next->output;
        array = next;
    }
}

int ht_writer_create(const struct ht_output_spec *spec, char *const *virtual_shards,
                     int virtual_shard_count, struct ht_writer **writer, struct ht_error *err)
{
    struct ht_writer *created = allocate_writer(spec, nullptr, writer);
    if (!created)
        return ht_fail_out_of_memory(err);
    created->virtual_shards = virtual_shards;
    created->virtual_shard_count = virtual_shard_count;
    created->store.codecs = ht_codec_pool_create();
    const int status =
        created->store.codecs ? resolve_names(created, err) : ht_fail_out_of_memory(err);
    if (status == HT_OK && virtual_shards && !created->format->references_shard)
        return ht_fail(err, HT_USAGE, "--virtual needs an HDF5 output; join %s without it",
                       spec->file);
    return status == HT_OK ? create_arrays(created, err) : status;
}

int64_t ht_writer_get_max_bytes(const struct ht_writer *writer, bool must_be_exact)
{
    int64_t contiguous_end = 0, chunk_bytes = 0;
    for (const struct ht_writer *array = writer; array; array = array->next) {
        const struct ht_payload *payload = &array->store.payload;
        const bool is_chunked = payload->storage.is_chunked;
        if (must_be_exact && is_chunked && payload->storage.codecs.count > 0)
            return 0;
        contiguous_end = is_chunked ? payload->start : payload->end;
        chunk_bytes += is_chunked ? ht_payload_get_max_bytes(payload) : 0;
    }
    return contiguous_end + chunk_bytes;
}

/* A requeued job array runs its finished shards again, which must be quick and succeed. */
static void detect_finished_shard(struct ht_writer *writer)
{
    struct ht_error ignored = {};
    struct ht_shard shard;
    if (ht_shard_read(writer->target.path, &shard, nullptr, &ignored) == HT_OK &&
        shard.partition.index == writer->spec.options.shard.index &&
        ht_shard_is_from_job(&shard, writer)) {
        writer->output.is_finished = true;
        struct ht_output *output = &writer->output;
        for (int i = 0; output && i < shard.array_count; i++, output = output->next) {
            output->statistics = shard.arrays[i].statistics;
            output->has_statistics = shard.arrays[i].has_statistics;
        }
    }
    ht_shard_release(&shard);
}

int ht_writer_check(struct ht_writer *writer, struct ht_error *err)
{
    const struct ht_output_spec *spec = &writer->spec;
    /* A shard checks the joined file here, since the join does not know the inputs. */
    int status = ht_target_check_not_input(spec, spec->file, err);
    if (status == HT_OK && writer->shard_name && !spec->options.force)
        detect_finished_shard(writer);
    if (status != HT_OK || writer->output.is_finished)
        return status;
    status = ht_shard_check_unreferenced(writer, err);
    if (status == HT_OK)
        status = ht_target_check(&writer->target, err);
    if (status == HT_OK)
        status = ht_target_check_space(&writer->target, ht_writer_get_max_bytes(writer, true),
                                       !writer->store.payload.files, writer->checkpoint.path, err);
    for (; status == HT_OK && spec; spec = spec->next)
        status = writer->format->check_metadata(spec, err);
    return status;
}

int ht_output_prepare(const struct ht_output_spec *spec, struct ht_output **output,
                      struct ht_error *err)
{
    struct ht_writer *writer;
    int status = ht_writer_create(spec, nullptr, 0, &writer, err);
    if (status == HT_OK)
        status = ht_job_identity_compute(writer, &writer->identity, err);
    if (status == HT_OK && writer->shard_name && spec->compute_version_1_digest && !spec->next)
        writer->identity.version_1_recipe = spec->compute_version_1_digest(spec->user);
    if (status == HT_OK)
        status = ht_writer_check(writer, err);
    if (status != HT_OK)
        ht_output_free((struct ht_output *)writer, false);
    *output = status == HT_OK ? &writer->output : nullptr;
    return status;
}
