#include "io/checkpoint/identity.h"

#include <string.h>

#include "io/checkpoint/writer.h"
#include "io/util/checksum.h"
#include "io/util/file_set.h"

static void add_digest(uint64_t *total, uint64_t digest)
{
    *total = XXH3_64bits_withSeed(&digest, sizeof digest, *total);
}

/* Stored work depends on this value. */
static uint64_t compute_version_1_storage_digest(const struct ht_output_spec *spec,
                                                 const struct ht_storage_layout *whole)
{
    const struct ht_layout *layout = &whole->layout;
    const int64_t words[] = {layout->row_axis,
                             layout->col_axis,
                             whole->dtype,
                             whole->is_chunked,
                             spec->options.compression,
                             spec->options.level,
                             spec->has_fill,
                             spec->has_fill ? spec->fill.i64 : 0};
    const size_t list_bytes = (size_t)layout->rank * sizeof(int64_t);
    const uint64_t digest =
        XXH3_64bits_withSeed(layout->dims, list_bytes, XXH3_64bits(words, sizeof words));
    return XXH3_64bits_withSeed(whole->block_dims, list_bytes, digest);
}

static void add_format_digest(uint64_t *digest, const struct ht_writer *array)
{
    const struct ht_storage_layout *whole = &array->whole;
    const int64_t words[] = {array->spec.options.format, whole->has_pyramid, whole->key_separator,
                             whole->format_version};
    add_digest(digest, XXH3_64bits(words, sizeof words));
    add_digest(digest, XXH3_64bits(whole->file_dims, sizeof whole->file_dims));
    for (int i = 0; i < whole->codecs.count; i++) {
        const struct ht_codec_spec *codec = &whole->codecs.codecs[i];
        add_digest(digest, codec->kind);
        add_digest(digest, XXH3_64bits(codec->parameters, sizeof codec->parameters));
    }
    /* The paths of a directory's chunks contain the array's name. */
    const struct ht_chunk_files *files = array->store.payload.files;
    if (files)
        add_digest(digest, XXH3_64bits(files->prefix, strlen(files->prefix)));
}

uint64_t ht_compute_storage_digest(const struct ht_writer *writer)
{
    uint64_t digest = compute_version_1_storage_digest(&writer->spec, &writer->whole);
    for (const struct ht_writer *array = writer; array; array = array->next) {
        if (array->level > 0)
            continue;
        if (array != writer)
            add_digest(&digest, compute_version_1_storage_digest(&array->spec, &array->whole));
        if (ht_layout_has_z(&array->whole.layout))
            add_digest(&digest, (uint64_t)array->whole.layout.z_axis);
        if (array->format->choose_storage)
            add_format_digest(&digest, array);
    }
    return digest;
}

int ht_job_identity_compute(const struct ht_writer *writer, struct ht_job_identity *identity,
                            struct ht_error *err)
{
    const struct ht_output_spec *first = &writer->spec;
    *identity = (struct ht_job_identity){
        .recipe = XXH3_64bits(first->recipe_key, strlen(first->recipe_key)),
        .reading = first->reading_digest,
        .storage = ht_compute_storage_digest(writer)};
    int status = HT_OK;
    for (const struct ht_output_spec *spec = first; spec; spec = spec->next) {
        if (spec != first) {
            add_digest(&identity->recipe, XXH3_64bits(spec->recipe_key, strlen(spec->recipe_key)));
            add_digest(&identity->recipe, XXH3_64bits(spec->dataset, strlen(spec->dataset)));
            add_digest(&identity->reading, spec->reading_digest);
        }
        for (int i = 0; status == HT_OK && i < spec->input_count; i++) {
            struct ht_fingerprint fingerprint;
            status = ht_file_set_get_fingerprint(spec->inputs[i]->file_set, &fingerprint, err);
            add_digest(&identity->inputs.stamp, fingerprint.stamp);
            add_digest(&identity->inputs.content, fingerprint.content);
            add_digest(&identity->inputs.inodes, fingerprint.inodes);
        }
    }
    identity->recipe |= 1;
    return status;
}

static enum ht_job_difference compare_recipes(const struct ht_job_identity *a,
                                              const struct ht_job_identity *b)
{
    if (!ht_job_identity_is_version_1(a) && !ht_job_identity_is_version_1(b))
        return a->recipe != b->recipe     ? HT_JOB_OTHER_RECIPE
               : a->reading != b->reading ? HT_JOB_OTHER_READING
                                          : HT_JOB_SAME;
    if (!a->version_1_recipe || !b->version_1_recipe)
        return HT_JOB_OTHER_READING;
    return a->version_1_recipe == b->version_1_recipe ? HT_JOB_SAME : HT_JOB_OTHER_RECIPE;
}

enum ht_job_difference ht_job_identity_compare(const struct ht_job_identity *a,
                                               const struct ht_job_identity *b)
{
    const enum ht_fingerprint_match match = ht_fingerprint_compare(&a->inputs, &b->inputs);
    if (match == HT_FINGERPRINT_DIFFERENT)
        return HT_JOB_OTHER_INPUT;
    const enum ht_job_difference difference = compare_recipes(a, b);
    if (difference != HT_JOB_SAME)
        return difference;
    if (a->storage != b->storage)
        return HT_JOB_OTHER_STORAGE;
    return match == HT_FINGERPRINT_EQUAL ? HT_JOB_SAME : HT_JOB_UNCERTAIN_INPUT;
}
