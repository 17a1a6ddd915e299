/* The sources through which graphs read the arrays of expressions. */
#ifndef HT_SRC_API_BOUND_PORT_H
#define HT_SRC_API_BOUND_PORT_H

#include "src/api/bindings.h"
#include "src/api/broadcast.h"

/* Zeroed, it is empty. */
struct ht_bound_ports {
    struct ht_bound_port *first;
    size_t resident_bytes;
    const struct ht_settings *settings; /* valid while ports are added */
};

/* The bytes of broadcast inputs that a run keeps in memory. */
size_t ht_get_resident_limit(const struct ht_settings *settings);

enum ht_port_policy { HT_PORT_STREAMED, HT_PORT_RESIDENT_IF_SMALL };

/* Returns a source as ht_broadcast_source_init makes it, or nullptr after a failure. */
struct ht_source *ht_bound_ports_add(struct ht_bound_ports *ports,
                                     const struct ht_bound_array *array,
                                     const struct ht_layout *target,
                                     const struct ht_axis_alignment *alignment,
                                     enum ht_port_policy policy, struct ht_error *err);

/* Whether such a source is for a port that `is_resident`. */
bool ht_bound_port_is_resident(const struct ht_source *source);

/* The source that such a source reads, if its regions are the same; else nullptr. */
struct ht_source *ht_bound_port_get_original(const struct ht_source *source);

/* Fills the resident sources, apart from derived ones, which are filled as they are prepared. */
int ht_bound_ports_load(struct ht_bound_ports *ports, halotile_job *job);
void ht_bound_ports_release(struct ht_bound_ports *ports);

#endif
