/* Round values along an axis or a colour bar. */
#ifndef HT_IO_IMAGE_TICKS_H
#define HT_IO_IMAGE_TICKS_H

enum { HT_MAX_SCALE_SAMPLES = 65, HT_MAX_TICKS = 24 };

/* A strictly monotonic function from a fraction of an axis, 0 to 1, to a value. It is linear
 * between its samples, and beyond them. */
struct ht_scale {
    int sample_count; /* 2 or more */
    double fractions[HT_MAX_SCALE_SAMPLES], values[HT_MAX_SCALE_SAMPLES];
    bool is_logarithmic; /* `values` are decimal logarithms */
    bool is_integral;    /* ticks are integers */
    char label[96];
};

struct ht_tick {
    double fraction;
    char text[32];
};

/* Writes from 1 to about `max_count` ticks, and returns their count. */
int ht_scale_choose_ticks(const struct ht_scale *scale, int max_count,
                          struct ht_tick ticks[HT_MAX_TICKS]);

#endif
