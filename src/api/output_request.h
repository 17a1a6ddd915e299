/* Describes a job's output to the writer. */
#ifndef HT_SRC_API_OUTPUT_REQUEST_H
#define HT_SRC_API_OUTPUT_REQUEST_H

#include "src/api/input_set.h"
#include "src/api/job.h"
#include "src/options/recipe.h"

/* The spec, and the storage that it points to. Zeroed, it holds nothing. */
struct ht_output_request {
    struct ht_output_spec spec;
    struct ht_settings settings; /* a shallow copy of the job's, with the fallback fill resolved */
    const struct ht_input_set *set;
    char *file, *dataset;
    const struct ht_file_format *format;
    struct ht_recipe recipe;
    char *units, *cell_methods; /* of the spec's derivation */
    const char **weights_files;
};

/* Builds the graph of `set`, whose layout must be resolved, for the output `name`, and fills in the
 * spec. The request must not move afterwards. Release it even after a failure. */
int ht_output_request_init(struct ht_output_request *request, const char *name,
                           const halotile_job *job, struct ht_input_set *set, struct ht_error *err);
/* Makes the writer add to the set `omitted`, and adds what no other format could carry. */
void ht_output_request_report_omissions(struct ht_output_request *request, json_t *omitted);
void ht_output_request_release(struct ht_output_request *request);

#endif
