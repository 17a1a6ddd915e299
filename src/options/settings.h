/* A job's steps and options. Each layer reads its own member. */
#ifndef HT_SRC_OPTIONS_SETTINGS_H
#define HT_SRC_OPTIONS_SETTINGS_H

#include "io/metadata.h"
#include "io/output.h"
#include "kernels/graph/spec.h"
#include "scheduler/run_options.h"

/* One step or option as it was given. It owns its strings and weights. */
struct ht_argument {
    const struct ht_option *option;
    char *text; /* nullptr for a switch, and for weights that were passed as numbers */
    struct ht_weight_matrix weights;
    char *weights_file;    /* nullptr unless the weights came from a file */
    json_t *weights_files; /* a list of the files that an expression read, or nullptr */
};

struct ht_preview_options {
    int64_t size, frame; /* a size of 0 selects the default */
    const char *colors, *range, *slice, *title;
    bool has_colorbar, has_ticks, is_logarithmic, keeps_orientation;
};

/* The members borrow their strings and weights from `arguments`, so a shallow copy is valid for as
 * long as the original. */
struct ht_settings {
    struct ht_graph_spec graph;
    struct ht_read_options read;
    struct ht_write_options write;
    struct ht_run_options run;
    struct ht_preview_options preview;

    int rank; /* of `shape`; 0 without --shape */
    int64_t shape[3];
    char axis_names[3][256]; /* storage for read.axis_names */
    bool dry_run, ignores_grid;
    const char *report_file, *trace_file, *variables, *units;

    int argument_count;
    struct ht_argument *arguments; /* in the order given, without the ones that were replaced */
};

enum ht_repeat_policy { HT_REPEAT_REPLACES, HT_REPEAT_MUST_AGREE };

void ht_settings_init(struct ht_settings *settings);
void ht_settings_release(struct ht_settings *settings);

/* These append a step or set an option, and copy their arguments. After a failure the settings can
 * only be released. */
int ht_settings_set_text(struct ht_settings *settings, const char *name, const char *text,
                         enum ht_repeat_policy policy, struct ht_error *err);
int ht_settings_set_weights(struct ht_settings *settings, const char *name, const double *weights,
                            int64_t rows, int64_t cols, struct ht_error *err);
/* The same for a mask of three axes, or of two if `frames` is 0. */
int ht_settings_set_weights_3d(struct ht_settings *settings, const char *name,
                               const double *weights, int64_t frames, int64_t rows, int64_t cols,
                               struct ht_error *err);
/* Selects the last three axes unless --axes is given, as a list of three values does. */
void ht_settings_imply_three_axes(struct ht_settings *settings);

/* The values of `command` for halotile_filter_array. */
#define HT_COMMAND_HOST_ARRAY "halotile_filter_array"
#define HT_COMMAND_GPU_ARRAY "halotile_filter_array on a GPU"
bool ht_is_array_command(const char *command);

/* Rejects every step or option that `command` would ignore. `graph.source_kind` must be set. */
int ht_settings_check_usage(const struct ht_settings *settings, const char *command,
                            struct ht_error *err);
/* Rejects the options that have no effect on an output of this rank and dtype. */
int ht_settings_check_output(const struct ht_settings *settings, int rank, enum ht_dtype dtype,
                             struct ht_error *err);

/* Builds the graph for inputs of this layout and these encodings. Release the graph even after a
 * failure. */
int ht_settings_build_graph(const struct ht_settings *settings, const struct ht_layout *layout,
                            const struct ht_value_encoding *encodings, int input_count,
                            struct ht_graph *graph, struct ht_error *err);

#endif
