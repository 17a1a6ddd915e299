/* The resources and verification that the user requests for a run. None changes the result. */
#ifndef HT_SCHEDULER_RUN_OPTIONS_H
#define HT_SCHEDULER_RUN_OPTIONS_H

#include <stddef.h>
#include <stdint.h>

struct ht_run_options {
    const char *devices; /* as ht_resolve_devices takes them; nullptr selects them by cost */
    int thread_count;    /* 0 for the resource limit */
    size_t memory_bytes; /* 0 for a default within the resource limit */
    int64_t band_rows;   /* 0 for the planner's choice */
    int64_t verify_region_count; /* 0, a count, HT_REGIONS_DEFAULT or HT_REGIONS_ALL */
};

#endif
