/* Colour maps, as palettes of 256 entries. */
#ifndef HT_IO_IMAGE_PALETTE_H
#define HT_IO_IMAGE_PALETTE_H

#include <stdint.h>

#include "kernels/core/status.h"

/* The level count is odd, so that a diverging map has a middle. */
enum {
    HT_LEVEL_COUNT = 255,
    HT_MISSING_LEVEL = HT_LEVEL_COUNT,
    HT_PALETTE_SIZE = HT_LEVEL_COUNT + 1
};

struct ht_color {
    uint8_t red, green, blue;
};

struct ht_palette {
    const char *name;
    bool is_centred; /* its middle level should represent 0 */
    struct ht_color colors[HT_PALETTE_SIZE];
};

/* `name` is nullptr for the default. */
int ht_palette_init(struct ht_palette *palette, const char *name, struct ht_error *err);

#endif
