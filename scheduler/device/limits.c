#include "scheduler/device/limits.h"

#include <limits.h>
#include <omp.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "kernels/core/region.h"

/* Returns number `index` of the file's first line, or 0 if there is none, as for "max". */
static int64_t read_number(const char *directory, const char *name, int index)
{
    char path[PATH_MAX + 32], line[64] = "";
    snprintf(path, sizeof path, "%s/%s", directory, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    char *rest = fgets(line, sizeof line, file);
    fclose(file);
    int64_t number = 0;
    for (int i = 0; rest && i <= index; i++)
        number = strtoll(rest, &rest, 10);
    return number;
}

static void limit_memory(struct ht_resource_limits *limits, int64_t bytes)
{
    if (bytes > 0 && (size_t)bytes < limits->memory_bytes)
        limits->memory_bytes = (size_t)bytes;
}

static void limit_threads(struct ht_resource_limits *limits, int64_t quota, int64_t period)
{
    if (quota > 0 && period > 0)
        limits->thread_count = (int)ht_min(limits->thread_count, ht_ceil_div(quota, period));
}

/* Ancestors limit a cgroup too, and in a container only the root of its path may exist. */
static void apply_cgroup_hierarchy(struct ht_resource_limits *limits, char *directory,
                                   size_t root_length)
{
    for (char *end = strchr(directory, '\0'); end && end >= directory + root_length;
         end = strrchr(directory, '/')) {
        *end = '\0';
        limit_memory(limits, read_number(directory, "memory.max", 0));
        limit_memory(limits, read_number(directory, "memory.high", 0));
        limit_memory(limits, read_number(directory, "memory.limit_in_bytes", 0));
        limit_threads(limits, read_number(directory, "cpu.max", 0),
                      read_number(directory, "cpu.max", 1));
        limit_threads(limits, read_number(directory, "cpu.cfs_quota_us", 0),
                      read_number(directory, "cpu.cfs_period_us", 0));
    }
}

struct ht_resource_limits ht_read_cgroup_limits(const char *membership_path, const char *mount_path)
{
    struct ht_resource_limits limits = {INT_MAX, SIZE_MAX};
    FILE *file = fopen(membership_path, "re");
    char line[PATH_MAX / 2], directory[PATH_MAX];
    while (file && fgets(line, sizeof line, file)) {
        char *rest = line; /* "ID:CONTROLLERS:PATH", with no controllers under v2 */
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":"), *path = strsep(&rest, "\n");
        if (!path ||
            (*controllers && !strstr(controllers, "cpu") && !strstr(controllers, "memory")))
            continue;
        snprintf(directory, sizeof directory, "%s/%s%s", mount_path, controllers, path);
        apply_cgroup_hierarchy(&limits, directory, strlen(mount_path) + 1 + strlen(controllers));
    }
    if (file)
        fclose(file);
    return limits;
}

static struct ht_resource_limits machine_limits;

static void read_machine_limits(void)
{
    struct rlimit address_space;
    machine_limits = ht_read_cgroup_limits("/proc/self/cgroup", "/sys/fs/cgroup");
    limit_memory(&machine_limits, sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
    if (getrlimit(RLIMIT_AS, &address_space) == 0 && address_space.rlim_cur != RLIM_INFINITY)
        limit_memory(&machine_limits, (int64_t)address_space.rlim_cur);
}

/* Returns the leading integer of an environment variable, or 0 if it is unset. */
static int64_t get_env_integer(const char *name)
{
    const char *text = getenv(name);
    return text ? ht_clamp(strtoll(text, nullptr, 10), 0, INT_MAX) : 0;
}

/* A batch script is one task. It inherits SLURM_STEP_* from a step that submitted it, but Slurm
 * always sets SLURM_GTIDS, the comma-separated task ids on this node. */
static int64_t count_local_slurm_tasks(void)
{
    const char *task_ids = getenv("SLURM_GTIDS");
    if (!task_ids)
        return ht_max(get_env_integer("SLURM_STEP_TASKS_PER_NODE"), 1);
    int64_t task_count = 1;
    for (; *task_ids; task_ids++)
        task_count += *task_ids == ',';
    return task_count;
}

struct ht_resource_limits ht_get_resource_limits(int node_rank_count, int core_sharer_count,
                                                 bool is_shard)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_machine_limits);
    struct ht_resource_limits limits = machine_limits;

    const int64_t node_cpu_count = get_env_integer("SLURM_CPUS_ON_NODE");
    limit_memory(&limits, get_env_integer("SLURM_MEM_PER_NODE") << 20);
    limit_memory(&limits, get_env_integer("SLURM_MEM_PER_CPU") * ht_min(node_cpu_count, 4096)
                              << 20);
    limit_threads(&limits, node_cpu_count, 1);

    /* Other tasks of a step need not run halotile: under `srun --pty`, only task 0 does. */
    const int64_t task_count = count_local_slurm_tasks();
    const int64_t process_count = ht_max(node_rank_count, is_shard ? task_count : 1);
    limits.memory_bytes /= (size_t)process_count;
    limits.thread_count = (int)ht_max(1, limits.thread_count / process_count);

    /* A batch script may use the CPUs of all tasks that the job requested on its node. */
    const int64_t task_share = ht_max(get_env_integer("SLURM_TASKS_PER_NODE") / task_count, 1);
    limit_threads(&limits, get_env_integer("SLURM_CPUS_PER_TASK") * task_share, 1);
    limit_threads(&limits, ht_max(1, omp_get_num_procs() / ht_max(core_sharer_count, 1)), 1);
    limit_threads(&limits, omp_get_max_threads(), 1);
    return limits;
}
