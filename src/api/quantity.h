/* How a job's steps affect the quantity that its inputs hold. */
#ifndef HT_SRC_API_QUANTITY_H
#define HT_SRC_API_QUANTITY_H

#include "src/api/output_request.h"

/* Rejects a job that would average classes, treat angles as plain numbers, or add inputs that are
 * on different grids or in different units. */
int ht_check_quantities(const struct ht_settings *settings, const struct ht_input_set *set,
                        struct ht_error *err);

/* States in the request's spec which descriptions of the quantity still hold, and derives units. */
void ht_describe_output_quantity(struct ht_output_request *request);

#endif
