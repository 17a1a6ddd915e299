/* Parsers of option values. Each fails with HT_USAGE and a message that names the option. */
#ifndef HT_SRC_OPTIONS_PARSE_H
#define HT_SRC_OPTIONS_PARSE_H

#include "src/options/settings.h"

#define HT_LIST_HINT ", or two as Y,X, or three as Z,Y,X"

struct ht_bounds {
    double min, max;
    bool is_integer;
};

/* Stores the argument's value in `target`, which may borrow its text and weights. */
typedef int ht_option_parser(const struct ht_argument *argument, void *target,
                             struct ht_error *err);

/* For one member of the named type. Numbers must lie within the option's bounds. A per-axis list is
 * "A" for all axes, "Y,X" or "Z,Y,X". */
ht_option_parser ht_parse_bool, ht_parse_string, ht_parse_int, ht_parse_int64, ht_parse_double,
    ht_parse_int_list, ht_parse_double_list;

/* For struct ht_graph_spec: steps (parse_steps.c), then options (parse_options.c). */
ht_option_parser ht_parse_sized_step, ht_parse_sobel, ht_parse_sharpen, ht_parse_taps,
    ht_parse_mask, ht_parse_sum_weights, ht_parse_plain_step, ht_parse_percentile, ht_parse_despike,
    ht_parse_bin, ht_parse_reduce, ht_parse_footprint;
ht_option_parser ht_parse_edge, ht_parse_missing, ht_parse_truncate, ht_parse_radius,
    ht_parse_derivative_taps, ht_parse_spacing, ht_parse_seed, ht_parse_julia_constant,
    ht_parse_dtype, ht_parse_fill_value, ht_parse_pack, ht_parse_light;
/* For struct ht_read_options. */
ht_option_parser ht_parse_nodata, ht_parse_packing, ht_parse_convention;
/* For struct ht_write_options. */
ht_option_parser ht_parse_compression, ht_parse_chunks, ht_parse_shard, ht_parse_format;
/* For struct ht_run_options. */
ht_option_parser ht_parse_devices, ht_parse_verify;
/* For struct ht_settings. */
ht_option_parser ht_parse_axes, ht_parse_shape, ht_parse_memory, ht_parse_region;

/* Calls the parser of the argument's option. */
int ht_apply_argument(const struct ht_argument *argument, struct ht_settings *settings,
                      struct ht_error *err);
/* Rejects a per-axis list whose length does not suit the filtered axes. */
int ht_check_list_length(const struct ht_argument *argument, const struct ht_read_options *read,
                         struct ht_error *err);

/* Appends `step`, with the kind of the argument's option. */
int ht_append_step(const struct ht_argument *argument, struct ht_graph_spec *graph,
                   struct ht_step step, struct ht_error *err);

/* Parses a per-axis list into `list`, which is indexed by HT_Y, HT_X and HT_Z. Returns the number
 * of values that `text` has, or 0 as ht_split_numbers does. */
int ht_split_list(const char *text, struct ht_bounds bounds, double *list);
/* The list index of value `position` of `count`. A list of two repeats its first value for z. */
int ht_get_index_of_position(int position, int count);

/* Records that the option takes `expected`, and not the argument's text. */
int ht_reject_value(const struct ht_argument *argument, const char *expected, struct ht_error *err);

/* Parses up to `max_count` numbers with `separator` between them. Returns their count, or 0 if
 * `text` is anything else or a number is out of bounds. */
int ht_split_numbers(const char *text, char separator, struct ht_bounds bounds, int max_count,
                     double *numbers);

/* Returns the index of the first `length` bytes of `text` in `choices` ("like|this"), or -1. */
int ht_find_choice(const char *choices, const char *text, size_t length);
bool ht_find_dtype(const char *name, enum ht_dtype *dtype);
/* The choices are the option's value as help shows it. */
int ht_parse_choice(const struct ht_argument *argument, int *index, struct ht_error *err);

/* Whether `text` stands for weights, as opposed to a keyword such as "disk". */
bool ht_option_has_weights(const struct ht_option *option, const char *text);
/* Fills `weights` and `weights_file` from the argument's text. */
int ht_load_argument_weights(struct ht_argument *argument, struct ht_error *err);
/* Rejects a weight matrix of this shape, by the limit of the option. */
int ht_check_weights_shape(const struct ht_option *option, const struct ht_weight_matrix *weights,
                           struct ht_error *err);

#endif
