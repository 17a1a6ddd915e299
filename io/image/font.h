/* A fixed-width bitmap font, for the labels of a figure. */
#ifndef HT_IO_IMAGE_FONT_H
#define HT_IO_IMAGE_FONT_H

#include <stdint.h>

enum { HT_GLYPH_WIDTH = 7, HT_GLYPH_HEIGHT = 13 };

bool ht_glyph_has_pixel(uint32_t code_point, int row, int col);

#endif
