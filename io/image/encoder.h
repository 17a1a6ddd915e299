/* Image file formats. Rows hold palette indices, and are written from the top down. */
#ifndef HT_IO_IMAGE_ENCODER_H
#define HT_IO_IMAGE_ENCODER_H

#include <stdio.h>

#include "io/image/palette.h"

/* The calls return false, with errno set, when they fail. */
struct ht_image_encoder {
    const char *suffix;
    int64_t max_pixels;
    /* Sets `*state`, which the other calls take. */
    bool (*begin_image)(void **state, FILE *stream, int width, int height,
                        const struct ht_palette *);
    bool (*write_row)(void *state, const uint8_t *levels, int width);
    bool (*end_image)(void *state);
    void (*release_state)(void *state); /* accepts nullptr; leaves the stream open */
};

extern const struct ht_image_encoder ht_png_encoder, ht_bmp_encoder;

#endif
