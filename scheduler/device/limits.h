/* The threads and memory that this process may use. */
#ifndef HT_SCHEDULER_DEVICE_LIMITS_H
#define HT_SCHEDULER_DEVICE_LIMITS_H

#include <stddef.h>

struct ht_resource_limits {
    int thread_count;
    size_t memory_bytes;
};

/* Combines the affinity mask, OMP_NUM_THREADS, the cgroup and Slurm's variables.
 *
 * The node's cores and memory are divided among `node_rank_count` MPI ranks or, with `is_shard`,
 * among the tasks of the Slurm step on this node. `core_sharer_count` processes have the same
 * affinity mask. Both counts include this process. */
struct ht_resource_limits ht_get_resource_limits(int node_rank_count, int core_sharer_count,
                                                 bool is_shard);

/* Returns the smallest limits of the cgroups, v1 or v2, that `membership_path` (/proc/self/cgroup)
 * lists under `mount_path` (/sys/fs/cgroup). An absent limit is INT_MAX or SIZE_MAX. */
struct ht_resource_limits ht_read_cgroup_limits(const char *membership_path,
                                                const char *mount_path);

#endif
