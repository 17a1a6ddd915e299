#include "src/api/bound_port.h"

#include <stdlib.h>

#include "kernels/core/threads.h"
#include "scheduler/resources.h"
#include "src/api/job.h"

enum {
    MIN_THREAD_BYTES = 1 << 20,
    MAX_BYTES_UNDER_REGION = 1 << 20 /* of a larger input, --region reads only its own part */
};

struct ht_bound_port {
    struct ht_broadcast_source broadcast;
    struct ht_bound_port *next;
    bool is_resident, needs_loading;
    struct ht_array_view view; /* of the loaded elements */
};

static size_t get_source_bytes(const struct ht_source *source)
{
    return (size_t)ht_shape_count_elements(source->shape) *
           ht_dtype_get_size(source->encoding.dtype);
}

size_t ht_get_resident_limit(const struct ht_settings *settings)
{
    return (settings->run.memory_bytes ? settings->run.memory_bytes : HT_DEFAULT_BUDGET_BYTES) / 4;
}

/* Only an input that is broadcast is read more than once. */
static bool should_be_resident(const struct ht_bound_ports *ports, const struct ht_source *source,
                               const struct ht_layout *target)
{
    const size_t bytes = get_source_bytes(source);
    return ht_shape_count_elements(source->shape) <
               ht_shape_count_elements(ht_layout_get_shape(target)) &&
           ports->resident_bytes + bytes <= ht_get_resident_limit(ports->settings) &&
           (ports->settings->graph.slice_count == 0 || bytes <= MAX_BYTES_UNDER_REGION);
}

static void make_resident(struct ht_bound_ports *ports, struct ht_bound_port *port)
{
    struct ht_source *source = &port->broadcast.source;
    ports->resident_bytes += get_source_bytes(source);
    port->is_resident = true;
    port->needs_loading = !source->resident;
    if (!port->needs_loading)
        return;
    port->view =
        ht_view_make_dense(nullptr, source->encoding.dtype, ht_region_from_shape(source->shape));
    source->resident = &port->view;
    source->storage.fixed_bytes += get_source_bytes(source);
    source->storage.element_seconds = 0;
}

struct load {
    struct ht_bound_port *port;
    struct ht_error *err;
};

/* The other threads run the read's tasks. */
static void read_port(void *user, int thread)
{
    const struct load *load = user;
    struct ht_source *source = &load->port->broadcast.source;
    if (thread == 0)
        source->read(source, &load->port->view, load->err);
}

static int load_port(struct ht_bound_port *port, int max_thread_count, struct ht_error *err)
{
    struct ht_source *source = &port->broadcast.source;
    const size_t bytes = get_source_bytes(source), chunk_bytes = source->storage.chunk_bytes;
    const int thread_count =
        (int)ht_clamp((int64_t)(bytes / MIN_THREAD_BYTES), 1, max_thread_count);
    port->needs_loading = false;
    port->view.data = malloc(bytes);
    if (!port->view.data)
        return ht_fail_out_of_memory(err);
    if (source->set_cache)
        source->set_cache(source, ht_clamp(bytes, chunk_bytes, chunk_bytes * thread_count));
    ht_threads_run(thread_count, read_port, &(struct load){port, err});
    if (source->set_cache)
        source->set_cache(source, 0);
    return ht_get_status(err);
}

/* The original is an ht_whole_source, so it needs no region. */
static int prepare_port(struct ht_source *source, struct ht_region region,
                        const struct ht_resources *resources, struct ht_error *err)
{
    struct ht_bound_port *port = (struct ht_bound_port *)source;
    struct ht_source *original = port->broadcast.original;
    const int status = original->prepare(original, region, resources, err);
    return status == HT_OK && port->needs_loading && !resources->dry_run_plan
               ? load_port(port, resources->thread_count, err)
               : status;
}

struct ht_source *ht_bound_ports_add(struct ht_bound_ports *ports,
                                     const struct ht_bound_array *array,
                                     const struct ht_layout *target,
                                     const struct ht_axis_alignment *alignment,
                                     enum ht_port_policy policy, struct ht_error *err)
{
    struct ht_bound_port *port = calloc(1, sizeof *port);
    if (!port) {
        (void)ht_fail_out_of_memory(err);
        return nullptr;
    }
    port->next = ports->first;
    ports->first = port;
    ht_broadcast_source_init(&port->broadcast, array->source, array->layout, target, alignment);
    if (array->source->prepare)
        port->broadcast.source.prepare = prepare_port;
    if (policy == HT_PORT_RESIDENT_IF_SMALL &&
        should_be_resident(ports, &port->broadcast.source, target))
        make_resident(ports, port);
    return &port->broadcast.source;
}

bool ht_bound_port_is_resident(const struct ht_source *source)
{
    return ((const struct ht_bound_port *)source)->is_resident;
}

struct ht_source *ht_bound_port_get_original(const struct ht_source *source)
{
    const struct ht_broadcast_source *broadcast = (const struct ht_broadcast_source *)source;
    return broadcast->has_same_regions ? broadcast->original : nullptr;
}

int ht_bound_ports_load(struct ht_bound_ports *ports, halotile_job *job)
{
    int status = HT_OK;
    for (struct ht_bound_port *port = ports->first; status == HT_OK && port; port = port->next)
        status = port->needs_loading && !port->broadcast.source.prepare
                     ? load_port(port, ht_job_get_resource_limits(job).thread_count, &job->error)
                     : HT_OK;
    return status;
}

void ht_bound_ports_release(struct ht_bound_ports *ports)
{
    for (struct ht_bound_port *port = ports->first, *next; port; port = next) {
        next = port->next;
        free(port->view.data);
        free(port);
    }
}
