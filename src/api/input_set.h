/* The open inputs of a job on files, and the graph that computes one output array from them. */
#ifndef HT_SRC_API_INPUT_SET_H
#define HT_SRC_API_INPUT_SET_H

#include "src/halotile.h"
#include "src/options/settings.h"

/* Zeroed, it is empty. The operands come first: the one input of a filter, or those of a sum. The
 * named inputs of expressions follow. */
struct ht_input_set {
    int count, operand_count;
    const char *const *names; /* of the operands, as the caller gave them; nullptr from a recipe */
    char *bound_names[HT_MAX_INPUTS]; /* the NAME of --input; nullptr for an operand */
    struct ht_input *inputs[HT_MAX_INPUTS];
    /* What the graph is built for: each source's encoding, unless a recipe has replaced it. */
    struct ht_value_encoding encodings[HT_MAX_INPUTS];
    struct ht_layout layout; /* of every operand */

    double *cell_size_tables;
    char spacing_units[64]; /* of the cell sizes, or "" */

    /* src/api/stages.c sets the rest. */
    struct ht_graph graph;
    struct ht_source *sources[HT_MAX_INPUTS]; /* one for each input of the graph */
    struct ht_layout output_layout;
    struct ht_axis_map axis_maps[HT_MAX_RANK]; /* by the operands' axis */
    struct ht_stages *stages;
};

/* Takes ownership of `input`, even if it fails. `bound_name` is nullptr for an operand, and
 * otherwise ends at "=" or with the string. */
int ht_input_set_append(struct ht_input_set *set, struct ht_input *input, const char *bound_name,
                        struct ht_error *err);
/* Opens and appends the arrays that --input names, each under its own conventions. */
int ht_input_set_open_named(struct ht_input_set *set, const struct ht_settings *settings,
                            struct ht_error *err);
/* Opens "FILE" or "FILE:/dataset". */
int ht_open_input_by_name(const char *name, const struct ht_read_options *options,
                          struct ht_input **input, struct ht_error *err);
/* Opens the array of `input` again, under other options. Unless `axes_like` is nullptr, it gets the
 * filtered axes of that layout. */
int ht_reopen_input(const struct ht_input *input, const struct ht_read_options *options,
                    const struct ht_layout *axes_like, struct ht_input **reopened,
                    struct ht_error *err);

/* Fails unless all operands have one shape, and gives every input of that shape the axes of the
 * first. With no inputs, the layout is that of --shape. */
int ht_input_set_resolve_layout(struct ht_input_set *set, const struct ht_settings *settings,
                                struct ht_error *err);
/* Needs the layout. The settings must outlive the set. */
int ht_input_set_build_graph(struct ht_input_set *set, struct ht_settings *settings,
                             struct ht_error *err);
const struct ht_value_encoding *ht_input_set_get_output_encoding(const struct ht_input_set *set);
int ht_input_set_check_unchanged(const struct ht_input_set *set, struct ht_error *err);
void ht_input_set_release(struct ht_input_set *set);

bool ht_layouts_have_same_dims(const struct ht_layout *a, const struct ht_layout *b);
bool ht_layouts_have_same_axes(const struct ht_layout *a, const struct ht_layout *b);

/* ---- cell_sizes.c ---- */

/* Sets the spec's cell sizes from the first input's positions. The set owns their tables. */
int ht_input_set_find_cell_sizes(struct ht_input_set *set, struct ht_settings *settings,
                                 struct ht_error *err);

#endif
