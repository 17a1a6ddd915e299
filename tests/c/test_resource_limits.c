#include <limits.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>
#include <ftw.h>

#include "scheduler/device/devices.h"
#include "scheduler/device/limits.h"
#include "tests/c/support/simulated.h"

static char directory[64];

static int enter_directory(void **)
{
    snprintf(directory, sizeof directory, "/tmp/halotile-cgroup-XXXXXX");
    return !mkdtemp(directory) || chdir(directory);
}

static int remove_entry(const char *path, const struct stat *, int, struct FTW *)
{
    return remove(path);
}

static int remove_directory(void **)
{
    return chdir("/") || nftw(directory, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void write_file(const char *path, const char *text)
{
    char parent[128];
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        snprintf(parent, sizeof parent, "%.*s", (int)(slash - path), path);
        mkdir(parent, 0700);
    }
    FILE *file = fopen(path, "w");
    if (!file)
        abort();
    fputs(text, file);
    fclose(file);
}

static void test_cgroup_v2_uses_the_smallest_ancestor_limit(void **)
{
    write_file("self", "0::/job/step\n");
    write_file("fs/job/step/memory.max", "max\n");
    write_file("fs/job/step/cpu.max", "max 100000\n");
    assert_int_equal(ht_read_cgroup_limits("self", "fs").thread_count, INT_MAX);
    write_file("fs/job/memory.max", "1073741824\n");
    write_file("fs/cpu.max", "250000 100000\n");
    assert_int_equal(ht_read_cgroup_limits("self", "fs").thread_count, 3);
    assert_int_equal(ht_read_cgroup_limits("self", "fs").memory_bytes, 1 << 30);
}

static void test_cgroup_v1_is_found_inside_a_container(void **)
{
    write_file("self", "5:cpu,cpuacct:/docker/1f\n4:memory:/docker/1f\n1:name=systemd:/\n");
    write_file("fs/cpu,cpuacct/cpu.cfs_quota_us", "400000\n");
    write_file("fs/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
    write_file("fs/memory/memory.limit_in_bytes", "536870912\n");
    assert_int_equal(ht_read_cgroup_limits("self", "fs").thread_count, 4);
    assert_int_equal(ht_read_cgroup_limits("self", "fs").memory_bytes, 1 << 29);
}

static void test_only_ranks_and_shards_divide_slurm_limits(void **)
{
    setenv("SLURM_MEM_PER_CPU", "100", 1);
    setenv("SLURM_CPUS_ON_NODE", "4", 1);
    setenv("SLURM_NTASKS", "4", 1);
    assert_int_equal(ht_get_resource_limits(1, 1, true).memory_bytes, 400 << 20);
    setenv("SLURM_STEP_TASKS_PER_NODE", "4(x2)", 1);
    assert_int_equal(ht_get_resource_limits(1, 1, false).memory_bytes, 400 << 20);
    assert_int_equal(ht_get_resource_limits(2, 1, false).memory_bytes, 200 << 20);
    assert_int_equal(ht_get_resource_limits(1, 1, true).memory_bytes, 100 << 20);
    assert_int_equal(ht_get_resource_limits(1, 1, true).thread_count, 1);
    setenv("SLURM_GTIDS", "4,5", 1);
    assert_int_equal(ht_get_resource_limits(1, 1, true).memory_bytes, 200 << 20);
    setenv("SLURM_GTIDS", "0", 1); /* a batch script that inherited the step's variables */
    assert_int_equal(ht_get_resource_limits(1, 1, true).memory_bytes, 400 << 20);
}

static void assert_gpus(int rank, int ranks, const char *expected)
{
    static struct ht_device_list list;
    struct ht_error err = {};
    char actual[SIMULATED_GPUS + 1] = "";
    list.count = 0;
    ht_resolve_devices("cuda", (struct ht_gpu_partition){&simulated_backend, rank, ranks}, &list,
                       &err);
    for (int i = 0; i < list.count; i++)
        actual[i] = (char)('0' + list.devices[i].index);
    assert_string_equal(actual, expected);
}

static void test_ranks_on_a_node_divide_its_gpus(void **)
{
    simulate_gpus((struct simulated_gpu[4]){{0}}, 4);
    assert_gpus(0, 1, "0123");
    assert_gpus(0, 2, "02");
    assert_gpus(1, 2, "13");
    assert_gpus(5, 6, "1");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_cgroup_v2_uses_the_smallest_ancestor_limit,
                                        enter_directory, remove_directory),
        cmocka_unit_test_setup_teardown(test_cgroup_v1_is_found_inside_a_container, enter_directory,
                                        remove_directory),
        cmocka_unit_test(test_only_ranks_and_shards_divide_slurm_limits),
        cmocka_unit_test(test_ranks_on_a_node_divide_its_gpus),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
