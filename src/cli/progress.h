/* Progress on stderr: a bar on a terminal, occasional plain lines in a log. */
#ifndef CLI_PROGRESS_H
#define CLI_PROGRESS_H

#include <stdint.h>

struct progress_sample {
    double seconds;
    int64_t done_count;
};

struct progress {
    bool on_terminal, bar_is_drawn;
    double start_seconds, next_update_seconds;
    /* The rate is measured since the older sample. The samples advance, which excludes the bands
     * that a resumed run skips at its start. */
    struct progress_sample older, newer;
};

void progress_start(struct progress *progress);
/* A halotile_progress_fn. */
void progress_update(void *progress, int64_t done_count, int64_t total_count);
void progress_clear(struct progress *progress);

#endif
