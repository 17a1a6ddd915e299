/* Finds and opens the inputs that a stored recipe names. */
#ifndef HT_SRC_API_RECIPE_INPUTS_H
#define HT_SRC_API_RECIPE_INPUTS_H

#include "src/api/input_set.h"
#include "src/options/recipe.h"

/* Appends each input to `set`, under the reading that the recipe records, and fails if one is
 * absent or has changed. `output` stores the recipe. `settings` are those of the verify command.
 * Sets `*uncertain_file` to an input that is HT_FINGERPRINT_UNCERTAIN, if there is one. */
int ht_open_recipe_inputs(const struct ht_parsed_recipe *recipe, const struct ht_input *output,
                          const struct ht_settings *settings, struct ht_input_set *set,
                          const char **uncertain_file, struct ht_error *err);

#endif
