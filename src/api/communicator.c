#include "src/api/communicator.h"

#include <stdlib.h>
#include <string.h>

#include "src/api/report.h"

enum { MAX_DEVICES_PER_RANK = 16 };

struct rank_status {
    struct ht_error error;
    uint64_t work_digest;
};

struct rank_statistics {
    struct ht_run_totals totals;
    int device_count;
    struct ht_device_statistics devices[MAX_DEVICES_PER_RANK];
};

void halotile_set_team(halotile_job *job, const struct halotile_team *team)
{
    if (!job)
        return;
    if (!team || ht_min(team->rank, team->node_rank) < 0 || team->rank >= team->size ||
        team->node_rank >= team->node_size || (team->size > 1 && !team->gather)) {
        ht_record_error(&job->setup_error, HT_USAGE,
                        "halotile_set_team needs a team with rank below size, node_rank below "
                        "node_size, and a gather function");
        return;
    }
    free(job->gather_buffer);
    job->gather_buffer = calloc((size_t)team->size, ht_max_size(sizeof(struct rank_status),
                                                                sizeof(struct rank_statistics)));
    job->team = *team;
    if (!job->gather_buffer)
        ht_record_error(&job->setup_error, HT_FAILED, "out of memory");
}

static bool has_peers(const halotile_job *job)
{
    return job->team.size > 1 && job->gather_buffer;
}

/* Returns every rank's `local`, in rank order. */
static const void *gather_all(const halotile_job *job, bool has_failed, const void *local,
                              size_t size)
{
    job->team.gather(job->team.user, has_failed, local, job->gather_buffer, size);
    return job->gather_buffer;
}

int ht_communicator_reduce_status(halotile_job *job, int status, uint64_t work_digest)
{
    if (!has_peers(job))
        return status;
    struct rank_status local = {.error.status = status, .work_digest = work_digest};
    memcpy(local.error.message, job->error.message, sizeof local.error.message);
    const struct rank_status *ranks = gather_all(job, status != HT_OK, &local, sizeof local);

    struct ht_error result = {};
    bool has_same_work = true;
    for (int i = 0; i < job->team.size; i++) {
        has_same_work = has_same_work && ranks[i].work_digest == work_digest;
        if (result.status == HT_OK ||
            (result.status == HT_STOPPED && ranks[i].error.status != HT_OK))
            result = ranks[i].error;
    }
    if (!has_same_work)
        ht_record_error(&result, HT_FAILED,
                        "the ranks see different inputs or steps; give them one command, on files "
                        "that all nodes share");
    if (result.status != HT_OK) {
        memcpy(job->error.message, result.message, sizeof result.message);
        __atomic_store_n(&job->error.status, result.status, __ATOMIC_SEQ_CST);
    }
    return result.status;
}

bool ht_communicator_reduce_any(const halotile_job *job, bool value)
{
    if (!has_peers(job))
        return value;
    return memchr(gather_all(job, false, &value, sizeof value), true, (size_t)job->team.size);
}

struct ht_run_totals ht_communicator_report_statistics(const halotile_job *job,
                                                       const struct ht_run_statistics *local)
{
    struct ht_device_statistics devices[HT_MAX_DEVICES];
    struct ht_run_statistics sum = *local;
    if (has_peers(job)) {
        struct rank_statistics sent = {.totals = local->totals,
                                       .device_count =
                                           (int)ht_min(local->device_count, MAX_DEVICES_PER_RANK)};
        for (int i = 0; i < sent.device_count; i++)
            sent.devices[i] = local->devices[i];
        const struct rank_statistics *ranks = gather_all(job, false, &sent, sizeof sent);
        sum = (struct ht_run_statistics){.devices = devices};
        for (int rank = 0; rank < job->team.size; rank++) {
            ht_run_totals_add(&sum.totals, &ranks[rank].totals);
            for (int i = 0; i < ranks[rank].device_count; i++)
                ht_run_statistics_add_device(&sum, &ranks[rank].devices[i]);
        }
    }
    ht_report_add_statistics(job->report, &sum);
    json_object_set_new(job->report, "ranks", json_integer(job->team.size));
    return sum.totals;
}
