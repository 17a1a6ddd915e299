/* How an array that describes an input, such as a coordinate, follows a crop, bins and reductions.
 */
#ifndef HT_IO_CONVENTIONS_RESAMPLE_H
#define HT_IO_CONVENTIONS_RESAMPLE_H

#include "io/conventions/tree.h"
#include "io/input.h"

enum ht_array_outcome {
    HT_ARRAY_UNCHANGED,
    HT_ARRAY_CROPPED,
    HT_ARRAY_BINNED,
    HT_ARRAY_REMOVED, /* with a reduced axis */
    HT_ARRAY_OMITTED  /* it would be wrong, and cannot be derived */
};

enum ht_bin_method {
    HT_BIN_CENTRES, /* the mean */
    HT_BIN_AREAS,   /* the sum */
    HT_BIN_BOUNDS,  /* the first element's lower bound, and the last one's upper bound */
    HT_BIN_EDGES    /* of an array with one element more than the axis */
};

struct ht_resampling {
    const struct ht_input *input;
    const char *path;
    struct ht_tree_node node;
    enum ht_array_outcome outcome;
    enum ht_bin_method method;
    bool is_longitude;
    /* Means and sums of integers and of float16 are unpacked float64. Every other result is as
     * stored. */
    enum ht_dtype dtype;
    int64_t dims[HT_MAX_RANK];   /* of the result */
    int input_axes[HT_MAX_RANK]; /* the input's axis that each axis lies along, or -1 */
    struct ht_axis_map maps[HT_MAX_RANK];
};

/* `path` is an array of the input's tree, and is borrowed. */
void ht_resampling_init(struct ht_resampling *resampling, const struct ht_input *input,
                        const struct ht_derivation *derivation, const char *path,
                        struct ht_error *err);

/* False for an attribute of the array that no longer holds. */
bool ht_resampling_keeps_attribute(const struct ht_resampling *resampling, const char *name);

/* Fills `elements` with the indices `leading` of the result's first axis. It starts no task. */
int ht_resampling_read(const struct ht_resampling *resampling, struct ht_interval leading,
                       size_t memory_bytes, void *elements, struct ht_error *err);

/* The result of an array of text as a flat list, and the rank of that: netCDF's arrays of
 * characters lose their last axis. nullptr if it cannot be read. */
json_t *ht_resampling_read_strings(const struct ht_resampling *resampling, int *rank,
                                   struct ht_error *err);

/* How many indices of the result's first axis make a block of a few MiB. */
int64_t ht_get_leading_block_length(int rank, const int64_t *dims);

/* Opens an array of the input's tree under CF's rules. */
int ht_open_auxiliary_array(const struct ht_input *input, const char *path, size_t memory_bytes,
                            struct ht_input **array, struct ht_error *err);

#endif
