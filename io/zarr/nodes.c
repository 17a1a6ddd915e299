/* The metadata documents of an output's groups and arrays, and its small arrays. */
#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "io/conventions/resample.h"
#include "io/util/file_tree.h"
#include "io/util/text.h"
#include "io/zarr/writer.h"

json_t *ht_zarr_join_path(const char *group, const char *name)
{
    return json_sprintf("%s%s%s", group, *group ? "/" : "", name);
}

static int write_file(const struct ht_zarr_nodes *nodes, const char *node, const char *name,
                      const void *data, size_t bytes)
{
    json_t *path = ht_zarr_join_path(node, name);
    struct ht_file file = {.fd = -1};
    int status = path && data
                     ? ht_file_create_with_parents(&file, nodes->directory, json_string_value(path),
                                                   O_TRUNC, nodes->err)
                     : ht_fail_out_of_memory(nodes->err);
    if (status == HT_OK)
        status = ht_file_write(&file, 0, data, bytes, nodes->err);
    json_decref(path);
    return ht_file_close(&file, nodes->err) == HT_OK ? status : HT_FAILED;
}

/* Takes `document`, which may be nullptr. */
static json_t *add_node(struct ht_zarr_nodes *nodes, const char *path, json_t *document)
{
    const char *slash = strrchr(path, '/');
    char *parent = *path ? strndup(path, slash ? (size_t)(slash - path) : 0) : nullptr;
    if (parent)
        ht_zarr_add_group(nodes, parent);
    free(parent);
    if (json_object_get(nodes->documents, path))
        ht_record_error(nodes->err, HT_USAGE,
                        "%s would have two nodes named /%s; name the output otherwise",
                        nodes->directory->label, path);
    if (json_object_set_new(nodes->documents, path, document) == 0)
        return json_object_get(document, "attributes");
    (void)ht_fail_out_of_memory(nodes->err);
    return nullptr;
}

json_t *ht_zarr_add_group(struct ht_zarr_nodes *nodes, const char *path)
{
    const json_t *existing = json_object_get(nodes->documents, path);
    if (ht_json_has_text(existing, "node_type", "group"))
        return json_object_get(existing, "attributes");
    return add_node(nodes, path,
                    json_pack("{si ss s{}}", "zarr_format", nodes->version, "node_type", "group",
                              "attributes"));
}

static json_t *describe_fill_value(const struct ht_zarr_node *node, int version)
{
    if (node->has_strings)
        return version == 2 ? json_null() : json_string("");
    if (version == 2 && node->is_xarray && !node->has_fill)
        return json_null();
    return ht_zarr_describe_fill(node->dtype, node->has_fill ? node->fill : 0);
}

static json_t *describe_version_2_array(const struct ht_zarr_node *node)
{
    const struct ht_codec_chain *chain = node->codecs;
    json_t *filters = node->has_strings ? json_pack("[{ss}]", "id", "vlen-utf8") : json_null();
    json_t *compressor = json_null();
    for (int i = 0; i < chain->count; i++)
        if (chain->codecs[i].kind == HT_CODEC_SHUFFLE)
            filters = json_pack("[o]", ht_zarr_describe_codec(&chain->codecs[i], 2));
        else
            compressor = ht_zarr_describe_codec(&chain->codecs[i], 2);
    return json_pack("{so so ss so so ss#}", "chunks",
                     ht_json_from_integers(node->rank, node->chunk_dims), "dtype",
                     node->has_strings ? json_string("|O") : ht_zarr_describe_dtype(node->dtype, 2),
                     "order", "C", "filters", filters, "compressor", compressor,
                     "dimension_separator", &node->key_separator, 1);
}

static json_t *describe_bytes_codec(void)
{
    return json_pack("{ss s{ss}}", "name", "bytes", "configuration", "endian", "little");
}

static json_t *describe_version_3_array(const struct ht_zarr_node *node)
{
    json_t *codecs = json_pack(
        "[o]", node->has_strings ? json_pack("{ss s{}}", "name", "vlen-utf8", "configuration")
                                 : describe_bytes_codec());
    for (int i = 0; i < node->codecs->count; i++)
        json_array_append_new(codecs, ht_zarr_describe_codec(&node->codecs->codecs[i], 3));
    if (node->file_dims)
        codecs = json_pack(
            "[{ss s{so so s[o{ss}] ss}}]", "name", "sharding_indexed", "configuration",
            "chunk_shape", ht_json_from_integers(node->rank, node->chunk_dims), "codecs", codecs,
            "index_codecs", describe_bytes_codec(), "name", "crc32c", "index_location", "end");
    return json_pack(
        "{so s{ss s{so}} s{ss s{ss}} so sO*}", "data_type",
        node->has_strings ? json_string("string") : ht_zarr_describe_dtype(node->dtype, 3),
        "chunk_grid", "name", "regular", "configuration", "chunk_shape",
        ht_json_from_integers(node->rank, node->file_dims ? node->file_dims : node->chunk_dims),
        "chunk_key_encoding", "name", "default", "configuration", "separator", "/", "codecs",
        codecs, "dimension_names", node->dimension_names);
}

/* A fill_value alone marks nothing for xarray in version 3, nor for halotile if it is 0 or 1. */
static void add_marker(const struct ht_zarr_node *node, int version, json_t *attributes)
{
    const bool is_real = !ht_dtype_is_integer(node->dtype);
    if (!node->has_fill || (version == 2 && node->is_xarray) ||
        (!node->is_xarray && isnan(node->fill)))
        return;
    json_object_set_new(attributes, "_FillValue",
                        version == 3 && is_real ? ht_zarr_encode_base64_number((double)node->fill)
                                                : ht_zarr_describe_fill(node->dtype, node->fill));
}

json_t *ht_zarr_add_array(struct ht_zarr_nodes *nodes, const char *path,
                          const struct ht_zarr_node *node, json_t *attributes)
{
    const int version = nodes->version;
    attributes = attributes ? json_copy(attributes) : json_object();
    add_marker(node, version, attributes);
    if (version == 2)
        json_object_set(attributes, "_ARRAY_DIMENSIONS", node->dimension_names);
    json_t *document = json_pack("{si ss so so}", "zarr_format", version, "node_type", "array",
                                 "shape", ht_json_from_integers(node->rank, node->dims),
                                 "fill_value", describe_fill_value(node, version));
    json_t *storage =
        version == 2 ? describe_version_2_array(node) : describe_version_3_array(node);
    if ((json_object_update_new(document, storage) |
         json_object_set_new(document, "attributes", attributes)) != 0)
        (void)ht_fail_out_of_memory(nodes->err);
    return add_node(nodes, path, document);
}

/* ---- Auxiliary arrays ---- */

static void write_chunk(struct ht_zarr_nodes *nodes, const char *path,
                        const struct ht_zarr_node *node, int64_t index, struct ht_bytes decoded)
{
    struct ht_codec_context context = {};
    struct ht_bytes encoded;
    char key[8 * HT_MAX_RANK], *end = key;
    if (nodes->version == 3)
        end += sprintf(end, node->rank ? "c/" : "c");
    if (node->rank || nodes->version == 2)
        end += sprintf(end, "%lld", (long long)index);
    for (int axis = 1; axis < node->rank; axis++)
        end += sprintf(end, "/0");
    if (ht_codec_chain_encode(&context, node->codecs, decoded, &encoded, nodes->err) == HT_OK)
        write_file(nodes, path, key, encoded.data, encoded.size);
    ht_codec_context_clear(&context);
}

/* As one chunk: their count, then the length and the bytes of each. */
static void write_strings(struct ht_zarr_nodes *nodes, const char *path,
                          const struct ht_zarr_node *node, const json_t *strings)
{
    char *data = nullptr;
    size_t bytes;
    FILE *stream = open_memstream(&data, &bytes);
    for (size_t i = 0; stream && i <= json_array_size(strings); i++) {
        const json_t *string = json_array_get(strings, i - 1);
        const uint32_t length =
            (uint32_t)(i ? json_string_length(string) : json_array_size(strings));
        fwrite(&length, sizeof length, 1, stream);
        if (json_is_string(string))
            fwrite(json_string_value(string), 1, length, stream);
    }
    if (stream && fclose(stream) == 0)
        write_chunk(nodes, path, node, 0, (struct ht_bytes){data, bytes});
    else
        (void)ht_fail_out_of_memory(nodes->err);
    free(data);
}

static void write_numbers(struct ht_zarr_nodes *nodes, const char *path,
                          const struct ht_zarr_node *node, const struct ht_description *description,
                          const struct ht_auxiliary_array *array)
{
    const struct ht_interval all = {0, node->rank ? node->dims[0] : 1};
    const int64_t length = node->rank ? node->chunk_dims[0] : 1;
    const size_t bytes =
        (size_t)ht_compute_product(node->rank, node->chunk_dims) * ht_dtype_get_size(node->dtype);
    char *data = calloc(bytes, 1);
    if (!data)
        (void)ht_fail_out_of_memory(nodes->err);
    for (int64_t i = 0;
         data && i < ht_ceil_div(all.count, length) && ht_get_status(nodes->err) == HT_OK; i++)
        if (ht_description_read_array(description, array, ht_interval_get_block(all, length, i),
                                      data, nodes->err) == HT_OK)
            write_chunk(nodes, path, node, i, (struct ht_bytes){data, bytes});
    free(data);
}

void ht_zarr_write_auxiliary_array(struct ht_zarr_nodes *nodes, const char *path,
                                   const struct ht_description *description,
                                   const struct ht_auxiliary_array *array)
{
    static const struct ht_codec_chain compressed = {1, {{HT_CODEC_ZSTD, {1}}}}, uncompressed = {};
    int64_t chunk_dims[HT_MAX_RANK];
    json_t *names = json_array();
    for (int axis = 0; axis < array->rank; axis++) {
        chunk_dims[axis] = ht_max(1, array->dims[axis]);
        json_array_append_new(names, ht_json_from_text(array->dimension_names[axis]));
    }
    if (array->rank > 0 && !array->strings)
        chunk_dims[0] =
            ht_min(chunk_dims[0], ht_get_leading_block_length(array->rank, array->dims));
    const struct ht_zarr_node node = {.rank = array->rank,
                                      .dims = array->dims,
                                      .chunk_dims = chunk_dims,
                                      .dtype = array->dtype,
                                      .has_strings = array->strings != nullptr,
                                      .has_fill = array->has_fill,
                                      .fill = ht_value_to_number(array->dtype, array->fill),
                                      .is_xarray = true,
                                      .key_separator = '/',
                                      .codecs = array->rank > 1 ? &compressed : &uncompressed,
                                      .dimension_names = names};
    ht_zarr_add_array(nodes, path, &node, array->attributes);
    json_decref(names);
    if (ht_compute_product(array->rank, array->dims) == 0)
        return;
    if (array->strings)
        write_strings(nodes, path, &node, array->strings);
    else
        write_numbers(nodes, path, &node, description, array);
}

/* ---- Documents ---- */

/* Unless `consolidated` is nullptr, it receives the document too. */
static int write_document(const struct ht_zarr_nodes *nodes, const char *path, const char *name,
                          json_t *document, json_t *consolidated)
{
    json_t *key = nodes->version == 2 ? ht_zarr_join_path(path, name) : json_string(path);
    json_object_set(consolidated, json_string_value(key), document);
    json_decref(key);
    char *text = ht_zarr_format_json(document);
    const int status = write_file(nodes, path, name, text, text ? strlen(text) : 0);
    free(text);
    return status;
}

static int write_version_2_node(const struct ht_zarr_nodes *nodes, const char *path,
                                json_t *document, json_t *consolidated)
{
    const char *name = ht_json_has_text(document, "node_type", "group") ? ".zgroup" : ".zarray";
    const int status = write_document(nodes, path, ".zattrs",
                                      json_object_get(document, "attributes"), consolidated);
    json_object_del(document, "attributes");
    json_object_del(document, "node_type");
    return status == HT_OK ? write_document(nodes, path, name, document, consolidated) : status;
}

int ht_zarr_write_nodes(const struct ht_zarr_nodes *nodes)
{
    json_t *consolidated = json_object(), *root = json_object_get(nodes->documents, ""), *document;
    const bool is_group = ht_json_has_text(root, "node_type", "group");
    int status = ht_get_status(nodes->err);
    const char *path;
    json_object_foreach (nodes->documents, path, document)
        if (status == HT_OK && (*path || nodes->version == 2))
            status = nodes->version == 2
                         ? write_version_2_node(nodes, path, document, consolidated)
                         : write_document(nodes, path, "zarr.json", document, consolidated);
    json_t *summary =
        nodes->version == 2
            ? json_pack("{si so}", "zarr_consolidated_format", 1, "metadata", consolidated)
            : json_pack("{ss sb so}", "kind", "inline", "must_understand", false, "metadata",
                        consolidated);
    if (is_group && nodes->version == 3)
        json_object_set(root, "consolidated_metadata", summary);
    if (status == HT_OK && nodes->version == 3)
        status = write_document(nodes, "", "zarr.json", root, nullptr);
    else if (status == HT_OK && is_group)
        status = write_document(nodes, "", ".zmetadata", summary, nullptr);
    json_decref(summary);
    return status;
}
