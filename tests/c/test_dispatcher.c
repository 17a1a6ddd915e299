/* Device selection on simulated GPUs, driven from one thread so that every step is deterministic.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "tests/c/support/simulated.h"

static const struct ht_gpu_partition all_gpus = {&simulated_backend, 0, 1};
static struct pipeline_fixture *fixture;
static struct ht_dispatcher *dispatcher;

static int set_up(void **)
{
    fixture = pipeline_fixture_create(8, 8, 1, HT_REFLECT);
    const int status = pipeline_fixture_run(fixture, "cpu", 1, 8); /* for its plan */
    fixture->devices = (struct ht_device_list){};
    return status;
}

static int tear_down(void **)
{
    struct ht_device_statistics statistics[HT_MAX_DEVICES];
    ht_dispatcher_close(dispatcher, statistics);
    ht_gpu_initializer_release(fixture->gpu_initializer);
    pipeline_fixture_free(fixture);
    return count_simulated_resources();
}

static bool has_ready_gpu(const void *initializer)
{
    int count;
    ht_gpu_initializer_get_ready_gpus(initializer, &count);
    return count > 0;
}

/* With nullptr for `devices`, as under --devices auto, this waits for the first GPU. */
static void create_dispatcher(const char *devices)
{
    assert_int_equal(
        ht_resolve_devices(devices ? devices : "cpu", all_gpus, &fixture->devices, &fixture->error),
        HT_OK);
    if (!devices) {
        fixture->gpu_initializer = ht_gpu_initializer_start(all_gpus);
        wait_until(has_ready_gpu, fixture->gpu_initializer);
    }
    dispatcher = ht_dispatcher_create(&fixture->devices, fixture->gpu_initializer, &fixture->graph,
                                      &fixture->plan);
}

static struct ht_device_slot *acquire_slot(int worker_index)
{
    struct ht_device_slot *slot =
        ht_dispatcher_acquire_slot(dispatcher, worker_index, 0, &fixture->error);
    assert_non_null(slot);
    return slot;
}

static void release_slot(struct ht_device_slot *slot)
{
    ht_dispatcher_release_slot(dispatcher, slot, 0, &(struct ht_error){});
}

static void test_workers_are_assigned_nodes_of_gpus_that_are_not_ready(void **)
{
    simulate_gpus((struct simulated_gpu[]){{.numa_node = 0},
                                           {.numa_node = 0, .is_start_blocked = true},
                                           {.numa_node = 1},
                                           {.numa_node = 3}},
                  4);
    create_dispatcher(nullptr);
    const int expected_nodes[] = {0, 0, 1, 3, 0, 0, 1, 3};
    for (int worker = 0; worker < HT_COUNT(expected_nodes); worker++) {
        struct ht_device_slot *slot = acquire_slot(worker);
        assert_string_equal(slot->device->name, "cuda:0");
        assert_int_equal(slot->worker_numa_node, expected_nodes[worker]);
        release_slot(slot);
    }
    finish_gpu_initialization(fixture->gpu_initializer);
    for (int i = 0; i < 3; i++) /* each new GPU gets the next band, from any worker */
        release_slot(acquire_slot(0));
    for (int worker = 0; worker < HT_COUNT(expected_nodes); worker++) {
        struct ht_device_slot *slot = acquire_slot(worker);
        assert_int_equal(slot->device->index, worker % 4);
        release_slot(slot);
    }
}

static void test_local_slots_are_used_before_an_idle_remote_gpu(void **)
{
    simulate_gpus((struct simulated_gpu[]){{.numa_node = 0}, {.numa_node = 1}, {.numa_node = 1}},
                  3);
    create_dispatcher("cuda");
    for (int i = 0; i < 3; i++)
        release_slot(acquire_slot(0));
    struct ht_device_slot *slots[2 * HT_SLOTS_PER_GPU + 1];
    for (int i = 0; i < HT_COUNT(slots); i++) {
        slots[i] = acquire_slot(2);
        assert_int_equal(slots[i]->device->index, i < 2 * HT_SLOTS_PER_GPU ? 2 - i % 2 : 0);
    }
    for (int i = 0; i < HT_COUNT(slots); i++)
        release_slot(slots[i]);
}

/* Fails one band on cuda:0 before cuda:1 is ready, and returns the next band's device. */
static const char *get_device_after_fault(enum device_fault fault)
{
    simulate_gpus((struct simulated_gpu[]){{.fault = fault}, {.is_start_blocked = true}}, 2);
    create_dispatcher(nullptr);
    struct ht_device_slot *slot = acquire_slot(0);
    const struct ht_work work = {.inputs = fixture->in.source.resident,
                                 .output = *fixture->out.source.resident};
    struct ht_error outcome = {};
    assert_int_equal(simulated_backend.submit_band(slot->handle, &work, &outcome), HT_OK);
    simulated_backend.wait_for_band(slot->handle, &(struct ht_conversion_counters){}, &outcome);
    ht_dispatcher_release_slot(dispatcher, slot, 0, &outcome);
    finish_gpu_initialization(fixture->gpu_initializer);
    slot = acquire_slot(0);
    release_slot(slot);
    return slot->device->name;
}

static void test_recoverable_error_fails_over_to_another_gpu(void **)
{
    assert_string_equal(get_device_after_fault(FAILS_WHILE_COMPUTING), "cuda:1");
}

static void test_fatal_error_excludes_gpus_that_start_later(void **)
{
    assert_string_equal(get_device_after_fault(FAILS_FATALLY), "cpu");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_workers_are_assigned_nodes_of_gpus_that_are_not_ready),
        TEST(test_local_slots_are_used_before_an_idle_remote_gpu),
        TEST(test_recoverable_error_fails_over_to_another_gpu),
        TEST(test_fatal_error_excludes_gpus_that_start_later)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
