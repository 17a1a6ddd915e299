/* An array in a file as a source, with its metadata. */
#ifndef HT_INPUT_H
#define HT_INPUT_H

#include <jansson.h>

#include "io/metadata.h"
#include "io/stream.h"
#include "kernels/core/layout.h"

/* Splits "FILE" or "FILE:/dataset" into strings that the caller frees; `*dataset` may be nullptr.
 */
int ht_split_input_name(const char *name, char **file, char **dataset, struct ht_error *err);

struct ht_input_spec {
    const char *file;
    const char *dataset; /* nullptr for the file's only array of rank 2 or more, else of rank 1 */
    const int *axes;     /* if not nullptr, the filtered axes, whatever the options say */
    int axis_count;      /* of `axes`; 0 means 2 */
    const struct ht_read_options *options; /* nullptr for the defaults */
};

/* The public part of an open input. */
struct ht_input {
    struct ht_source source;
    struct ht_layout layout;
    struct ht_metadata metadata;
    const char *file; /* as given */
    const char *dataset;
    /* Every file whose bytes the elements come from, linked, virtual and external ones too, as
     * absolute paths; the named one is first. */
    int file_count;
    const char *const *files;
    struct ht_file_set *file_set; /* the same files; see io/util/file_set.h */
    const struct ht_file_format *format;
    struct ht_tree *tree; /* in which the metadata's paths start; see io/conventions/tree.h */
    /* nullptr, or the open array of the only pixel mask, which shares this input's cache and is
     * closed with it. */
    struct ht_input *mask;
    struct ht_correction *correction; /* see io/conventions/correction.h; may be nullptr */
};

/* Fails, before any work, if the array cannot be read or interpreted. */
int ht_input_open(const struct ht_input_spec *spec, struct ht_input **input, struct ht_error *err);

/* Fails if one of the files has changed since it was opened. */
int ht_input_check_unchanged(const struct ht_input *input, struct ht_error *err);

/* Fails if two inputs of one shape differ in units, dimension order, coordinates or georeferencing.
 * What only one of them states is no difference. `memory_bytes` is the limit of --memory, or 0. */
int ht_check_same_grid(const struct ht_input *first, const struct ht_input *second,
                       size_t memory_bytes, struct ht_error *err);

/* The same for arrays of different shapes, along the dimensions that have one name and length. */
int ht_check_shared_dimensions(const struct ht_input *first, const struct ht_input *second,
                               size_t memory_bytes, struct ht_error *err);

/* Whether the array at `path` in the input's file is a coordinate or a cell measure of the input.
 */
bool ht_input_is_described_by(const struct ht_input *input, const char *path);

/* The text of an attribute, for the caller to free; nullptr if there is none. */
char *ht_input_read_text(const struct ht_input *input, const char *attribute);

void ht_input_close(struct ht_input *input); /* accepts nullptr */

/* A list with an object for each dataset at or below the path `dataset`, which may be nullptr:
 * "path", "shape" and "type" always; "layout", "chunks", "codecs", "fill_value", "scale_factor",
 * "add_offset", "units", "reading" (see ht_metadata_describe) and "is_coordinate" where they apply;
 * and "unreadable" with the cause if halotile cannot filter it under `options`. */
int ht_describe_file(const char *file, const char *dataset, const struct ht_read_options *options,
                     json_t **datasets, struct ht_error *err);

/* {"hdf5": its version, "codecs": the names decoded on all cores}. */
json_t *ht_describe_formats(void);

#endif
