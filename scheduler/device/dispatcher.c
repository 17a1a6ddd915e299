#include "scheduler/device/dispatcher.h"

#include <omp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

struct device_state {
    struct ht_device_statistics statistics;
    int busy_slot_count;
    int max_slot_count; /* 0 once the device is retired */
    bool was_selected;
    struct ht_device_slot *free_slots;
};

struct ht_dispatcher {
    pthread_mutex_t lock;
    pthread_cond_t slot_released;
    const struct ht_graph *graph;
    const struct ht_plan *plan;
    const struct ht_device_list *named_devices;
    const struct ht_gpu_initializer *gpu_initializer; /* nullptr after a fatal GPU error */
    bool has_automatic_devices;
    int added_gpu_count, device_count, max_device_count;
    int64_t gpu_band_count; /* finished since `gpu_start_time`, when the first was submitted */
    double gpu_start_time;
    struct device_state devices[];
};

static void add_device(struct ht_dispatcher *dispatcher, const struct ht_device *device)
{
    if (dispatcher->device_count < dispatcher->max_device_count)
        dispatcher->devices[dispatcher->device_count++] = (struct device_state){
            .statistics.device = *device,
            .max_slot_count = device->is_gpu ? HT_SLOTS_PER_GPU : dispatcher->plan->worker_count};
}

struct ht_dispatcher *ht_dispatcher_create(const struct ht_device_list *devices,
                                           const struct ht_gpu_initializer *gpu_initializer,
                                           const struct ht_graph *graph, const struct ht_plan *plan)
{
    const int max_device_count = gpu_initializer ? HT_MAX_DEVICES : devices->count;
    struct ht_dispatcher *dispatcher =
        malloc(sizeof *dispatcher + (size_t)max_device_count * sizeof(struct device_state));
    if (!dispatcher)
        return nullptr;
    *dispatcher = (struct ht_dispatcher){.lock = PTHREAD_MUTEX_INITIALIZER,
                                         .slot_released = PTHREAD_COND_INITIALIZER,
                                         .graph = graph,
                                         .plan = plan,
                                         .named_devices = devices,
                                         .gpu_initializer = gpu_initializer,
                                         .has_automatic_devices = gpu_initializer != nullptr,
                                         .max_device_count = max_device_count};
    for (int i = 0; i < devices->count; i++)
        add_device(dispatcher, &devices->devices[i]);
    return dispatcher;
}

static void add_ready_gpus(struct ht_dispatcher *dispatcher)
{
    if (!dispatcher->gpu_initializer)
        return;
    int ready_count;
    const struct ht_device *gpus =
        ht_gpu_initializer_get_ready_gpus(dispatcher->gpu_initializer, &ready_count);
    while (dispatcher->added_gpu_count < ready_count)
        add_device(dispatcher, &gpus[dispatcher->added_gpu_count++]);
}

/* Returns nullptr while no GPU is known. */
static const struct ht_device *get_preferred_gpu(const struct ht_dispatcher *dispatcher,
                                                 int worker_index)
{
    const struct ht_device_list *expected =
        dispatcher->gpu_initializer && dispatcher->added_gpu_count > 0
            ? ht_gpu_initializer_get_expected_gpus(dispatcher->gpu_initializer)
            : dispatcher->named_devices;
    int gpus_to_skip = worker_index % (int)ht_max(expected->gpu_count, 1);
    for (int i = 0; i < expected->count; i++)
        if (expected->devices[i].is_gpu && gpus_to_skip-- == 0)
            return &expected->devices[i];
    return nullptr;
}

/* Ranks devices by these criteria, in order: not yet used, on the preferred GPU's NUMA node, fewer
 * busy slots, the preferred GPU itself. */
static bool is_better_device(const struct device_state *candidate, const struct device_state *best,
                             const struct ht_device *preferred)
{
    if (!best || candidate->was_selected != best->was_selected)
        return !best || !candidate->was_selected;
    const struct ht_device *device = &candidate->statistics.device;
    if (preferred && (device->numa_node == preferred->numa_node) !=
                         (best->statistics.device.numa_node == preferred->numa_node))
        return device->numa_node == preferred->numa_node;
    if (candidate->busy_slot_count != best->busy_slot_count)
        return candidate->busy_slot_count < best->busy_slot_count;
    return preferred && device->index == preferred->index;
}

/* Alongside GPUs the CPU computes one band at a time, with all idle threads, and only if it is
 * estimated to finish before the GPUs finish the remaining bands. */
static bool should_use_cpu(const struct ht_dispatcher *dispatcher, const struct device_state *cpu,
                           int64_t remaining_band_count)
{
    const struct ht_plan *plan = dispatcher->plan;
    const double band_seconds = ht_cpu_backend.estimate_element_seconds(dispatcher->graph) *
                                (double)ht_shape_count_elements(plan->padded_band) /
                                (double)ht_max(1, plan->thread_count - plan->worker_count);
    return cpu->busy_slot_count == 0 && dispatcher->gpu_band_count > 0 &&
           band_seconds * (double)dispatcher->gpu_band_count <
               (omp_get_wtime() - dispatcher->gpu_start_time) * (double)remaining_band_count;
}

/* Returns nullptr if the worker should wait for a slot. */
static struct device_state *select_device(struct ht_dispatcher *dispatcher,
                                          const struct ht_device *preferred,
                                          int64_t remaining_band_count)
{
    struct device_state *gpu = nullptr, *cpu = nullptr;
    bool has_usable_gpu = false;
    for (int i = 0; i < dispatcher->device_count; i++) {
        struct device_state *state = &dispatcher->devices[i];
        struct device_state **best = state->statistics.device.is_gpu ? &gpu : &cpu;
        has_usable_gpu |= best == &gpu && state->max_slot_count > 0;
        if (state->busy_slot_count < state->max_slot_count &&
            is_better_device(state, *best, preferred))
            *best = state;
    }
    /* A CPU that --devices names gets one band even if the GPUs could keep up. */
    if (cpu && (!has_usable_gpu || (!cpu->was_selected && !dispatcher->has_automatic_devices &&
                                    (!gpu || gpu->was_selected))))
        return cpu;
    return gpu || !cpu || !should_use_cpu(dispatcher, cpu, remaining_band_count) ? gpu : cpu;
}

static void check_usable_devices(const struct ht_dispatcher *dispatcher, struct ht_error *err)
{
    for (int i = 0; i < dispatcher->device_count; i++)
        if (dispatcher->devices[i].max_slot_count > 0)
            return;
    const struct ht_device_statistics *first = &dispatcher->devices->statistics;
    ht_record_error(err, HT_FAILED, "%s failed and no other device is left: %s", first->device.name,
                    first->failure);
}

/* Slot owners poll `err` and then release their slots, so the wait here always ends. */
static struct device_state *reserve_slot(struct ht_dispatcher *dispatcher, int worker_index,
                                         int64_t remaining_band_count, struct ht_error *err)
{
    for (;;) {
        add_ready_gpus(dispatcher);
        check_usable_devices(dispatcher, err);
        if (ht_get_status(err))
            return nullptr;
        struct device_state *state = select_device(
            dispatcher, get_preferred_gpu(dispatcher, worker_index), remaining_band_count);
        if (state) {
            state->busy_slot_count++;
            state->was_selected = true;
            return state;
        }
        pthread_cond_wait(&dispatcher->slot_released, &dispatcher->lock);
    }
}

static bool has_fatal_error(const struct device_state *state)
{
    const struct ht_backend *backend = state->statistics.device.backend;
    return backend->has_fatal_error && backend->has_fatal_error();
}

/* Retires `failed` and every device that a fatal error has made unusable. */
static void retire_devices(struct ht_dispatcher *dispatcher, const struct device_state *failed,
                           const struct ht_error *cause)
{
    if (has_fatal_error(failed))
        dispatcher->gpu_initializer = nullptr;
    for (int i = 0; i < dispatcher->device_count; i++) {
        struct device_state *state = &dispatcher->devices[i];
        if (state->max_slot_count > 0 && (state == failed || has_fatal_error(state))) {
            snprintf(state->statistics.failure, sizeof state->statistics.failure, "%.255s",
                     cause->message);
            state->max_slot_count = 0;
        }
    }
}

/* Called without the lock, because opening a slot may have to initialize the driver. */
static struct ht_device_slot *open_slot(struct ht_dispatcher *dispatcher,
                                        struct device_state *state)
{
    const struct ht_device *device = &state->statistics.device;
    struct ht_error cause; /* its message is read only after a failure */
    cause.status = HT_OK;
    struct ht_device_slot *slot = malloc(sizeof *slot);
    if (!slot) {
        (void)ht_fail_out_of_memory(&cause);
    } else {
        *slot = (struct ht_device_slot){.device = device,
                                        .device_number = (int)(state - dispatcher->devices)};
        if (device->backend->open_slot(device->index, dispatcher->graph, dispatcher->plan->band,
                                       &slot->handle, &cause) == HT_OK)
            return slot;
        free(slot);
    }
    pthread_mutex_lock(&dispatcher->lock);
    state->busy_slot_count--;
    if (state->max_slot_count > 1 && !has_fatal_error(state))
        state->max_slot_count--; /* the device may have memory for fewer slots */
    else
        retire_devices(dispatcher, state, &cause);
    pthread_cond_broadcast(&dispatcher->slot_released);
    pthread_mutex_unlock(&dispatcher->lock);
    return nullptr;
}

struct ht_device_slot *ht_dispatcher_acquire_slot(struct ht_dispatcher *dispatcher,
                                                  int worker_index, int64_t remaining_band_count,
                                                  struct ht_error *err)
{
    for (;;) {
        pthread_mutex_lock(&dispatcher->lock);
        struct device_state *state =
            reserve_slot(dispatcher, worker_index, remaining_band_count, err);
        const struct ht_device *preferred = get_preferred_gpu(dispatcher, worker_index);
        struct ht_device_slot *slot = state ? state->free_slots : nullptr;
        if (slot)
            state->free_slots = slot->next_free;
        pthread_mutex_unlock(&dispatcher->lock);
        if (!state)
            return nullptr;
        if (!slot)
            slot = open_slot(dispatcher, state);
        if (slot) {
            slot->worker_numa_node = preferred ? preferred->numa_node : -1;
            return slot;
        }
    }
}

void ht_dispatcher_release_slot(struct ht_dispatcher *dispatcher, struct ht_device_slot *slot,
                                double seconds, const struct ht_error *outcome)
{
    struct device_state *state = &dispatcher->devices[slot->device_number];
    pthread_mutex_lock(&dispatcher->lock);
    state->busy_slot_count--;
    state->statistics.seconds += seconds;
    slot->next_free = state->free_slots;
    state->free_slots = slot;
    if (ht_get_status(outcome) == HT_OK) {
        state->statistics.band_count++;
        if (slot->device->is_gpu && dispatcher->gpu_band_count++ == 0)
            dispatcher->gpu_start_time = omp_get_wtime() - seconds;
    } else if (ht_get_status(outcome) != HT_STOPPED) {
        retire_devices(dispatcher, state, outcome);
    }
    pthread_cond_broadcast(&dispatcher->slot_released);
    pthread_mutex_unlock(&dispatcher->lock);
}

bool ht_dispatcher_has_idle_gpu(struct ht_dispatcher *dispatcher, double seconds)
{
    bool found = false;
    pthread_mutex_lock(&dispatcher->lock);
    for (int i = 0; i < dispatcher->device_count && !found; i++) {
        const struct device_state *state = &dispatcher->devices[i];
        const struct ht_device_statistics *statistics = &state->statistics;
        found = statistics->device.is_gpu && state->max_slot_count > 0 &&
                state->busy_slot_count == 0 &&
                2 * statistics->seconds < seconds * (double)statistics->band_count;
    }
    pthread_mutex_unlock(&dispatcher->lock);
    return found;
}

int ht_dispatcher_close(struct ht_dispatcher *dispatcher, struct ht_device_statistics *statistics)
{
    const int device_count = dispatcher->device_count;
    for (int i = 0; i < device_count; i++) {
        struct device_state *state = &dispatcher->devices[i];
        for (struct ht_device_slot *slot = state->free_slots, *next; slot; slot = next) {
            next = slot->next_free;
            slot->device->backend->close_slot(slot->handle);
            free(slot);
        }
        statistics[i] = state->statistics;
    }
    free(dispatcher);
    return device_count;
}
