/* Gives the names and the reductions in a run's expressions their arrays, as inputs of its graphs.
 */
#ifndef HT_SRC_API_BINDINGS_H
#define HT_SRC_API_BINDINGS_H

#include "io/stream.h"
#include "src/halotile.h"
#include "src/options/settings.h"

/* Everything that it points to must outlive the bindings. */
struct ht_bound_array {
    const char *name; /* unused for the main input */
    struct ht_source *source;
    struct ht_value_encoding encoding; /* the source's, unless a recipe has replaced it */
    const struct ht_layout *layout;
    const struct ht_dimension *dimensions; /* one for each axis; nullptr if they have no names */
    bool is_on_gpu;                        /* so that no pass can read it */
};

struct ht_bindings;

/* It is a usage error if an expression of `settings` uses a name that `arrays` lack, or if none
 * uses one of them. `*bindings` is nullptr without expressions. Free it even after a failure. */
int ht_bindings_create(const struct ht_settings *settings, const struct ht_bound_array *arrays,
                       int count, struct ht_bindings **bindings, struct ht_error *err);

/* As ht_settings_build_graph, for the input `main`. `settings` may hold only some of the run's
 * steps, and `bindings` may be nullptr. Sets one of `sources` for each input of the graph. */
int ht_bindings_build_graph(struct ht_bindings *bindings, const struct ht_settings *settings,
                            const struct ht_bound_array *main, struct ht_graph *graph,
                            struct ht_source **sources, struct ht_error *err);

/* Reads or computes the small inputs that stay resident. Call it before any band is computed. */
int ht_bindings_load(struct ht_bindings *bindings, halotile_job *job);

/* Accepts nullptr, as ht_bindings_load does. The graphs' sources are then invalid. */
void ht_bindings_free(struct ht_bindings *bindings);

#endif
