/* A parallel-for callback, with which threads that wait for a large chunk help to decode it. */
#ifndef HT_IO_CODEC_PARALLEL_FOR_H
#define HT_IO_CODEC_PARALLEL_FOR_H

struct ht_parallel_loop {
    int iteration_count; /* at least 1 */
    void (*run_iteration)(void *context, int index);
    void *context;
};

struct ht_parallel_for {
    /* Returns when every iteration has run, each on any thread. */
    void (*run_loop)(void *owner, const struct ht_parallel_loop *loop);
    void *owner;
};

#endif
