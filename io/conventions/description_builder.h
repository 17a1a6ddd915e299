/* The state of ht_description_create. Internal to this directory. */
#ifndef HT_IO_CONVENTIONS_DESCRIPTION_BUILDER_H
#define HT_IO_CONVENTIONS_DESCRIPTION_BUILDER_H

#include "io/conventions/description.h"
#include "io/conventions/positions.h"
#include "io/conventions/reading.h"

struct ht_description_builder {
    struct ht_description *description;
    const struct ht_output_spec *spec;
    const struct ht_metadata *metadata;
    struct ht_reading reading;
    enum ht_description_form form;
    int stack_axis_count; /* leading axes that the tree's array lacks */
    json_t *names;        /* input path -> the name in the output, or null if it has none */
    json_t *arrays;       /* the set of the names that are taken */
};

/* Returns `preferred`, with a suffix if another array has that name. */
const char *ht_builder_reserve_name(struct ht_description_builder *builder, const char *preferred);
/* Returns the copy, which lasts until the next call, or nullptr without memory. */
struct ht_auxiliary_array *ht_builder_append_array(struct ht_description_builder *builder,
                                                   const struct ht_auxiliary_array *array);
/* Gives `value` to the description, and returns it; nullptr without memory. */
json_t *ht_builder_add_to_pool(struct ht_description_builder *builder, json_t *value);
/* -1 for a reduced axis, and for an `input_axis` of -1. */
int ht_builder_get_output_axis(const struct ht_description_builder *builder, int input_axis);

/* ---- description_positions.c, in the order of their calls ---- */

void ht_builder_find_crs(struct ht_description_builder *builder, struct ht_positions *positions);
void ht_builder_derive_dimensions(struct ht_description_builder *builder,
                                  const struct ht_positions *positions);
/* Needs the input's own coordinates to have been added. */
void ht_builder_add_cf_georeferencing(struct ht_description_builder *builder);

#endif
