/* A PNG or BMP file. It is written row by row under a temporary name, and renamed when complete. */
#ifndef HT_IO_IMAGE_IMAGE_H
#define HT_IO_IMAGE_IMAGE_H

#include "io/image/palette.h"
#include "io/output.h"

enum { HT_MAX_IMAGE_SIDE = 200000 };

/* Everything it points to must outlive the image. */
struct ht_image_spec {
    const char *file;                /* its suffix selects the format */
    int64_t min_pixel_count;         /* so that a format that cannot hold them is refused early */
    struct ht_input *input;          /* none of its files is ever replaced */
    struct ht_write_options options; /* only `force` and `no_sync` apply */
};

struct ht_image;

/* Free the image even after a failure. */
int ht_image_create(const struct ht_image_spec *spec, struct ht_image **image,
                    struct ht_error *err);
/* Call once, before the first row. The palette must outlive the image. */
int ht_image_begin(struct ht_image *image, int width, int height, const struct ht_palette *palette,
                   struct ht_error *err);
/* `levels` index the palette. */
int ht_image_write_row(struct ht_image *image, const uint8_t *levels, struct ht_error *err);
int ht_image_commit(struct ht_image *image, struct ht_error *err);
void ht_image_free(struct ht_image *image); /* accepts nullptr; removes an uncommitted file */

#endif
