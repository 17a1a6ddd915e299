/* Selects the arrays of one file that a run writes into one output, as --variables does. */
#ifndef HT_SRC_API_VARIABLES_H
#define HT_SRC_API_VARIABLES_H

#include "src/api/output_request.h"

struct ht_variable_list {
    /* A list of [input name, output name], each as "FILE" or "FILE:/dataset". The input name is
     * null unless variables were selected, and the run has the names that it was given. */
    json_t *names;
    json_t
        *extra_arrays; /* the set of the scalars, text and coordinates of a file converted whole */
    bool skips_unsuitable; /* the variables were not listed by name */
};

/* `input_name` is that of the first input, or nullptr. Arrays that cannot be selected are added to
 * the set `omitted`. The caller releases both members of `list`, even after a failure. */
int ht_list_variables(const struct ht_settings *settings, const char *input_name,
                      const char *output_name, json_t *omitted, struct ht_variable_list *list,
                      struct ht_error *err);

/* Fails if one output cannot hold both arrays, because they would need different coordinates for
 * one dimension, or the second describes the first. With `needs_same_axes`, it also fails if they
 * are filtered along different dimensions. */
int ht_check_variables_compatible(const struct ht_output_request *first,
                                  const struct ht_output_request *second, bool needs_same_axes,
                                  struct ht_error *err);

/* Gives an array with fewer axes the chunk lengths that --chunks gives `first`, by dimension. */
void ht_adapt_chunks(const struct ht_output_request *first, struct ht_output_request *other);

#endif
