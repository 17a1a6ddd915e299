/* Margins around an image, with a title, axis ticks and a colour bar. They are drawn row by row. */
#ifndef HT_IO_IMAGE_FIGURE_H
#define HT_IO_IMAGE_FIGURE_H

#include "io/image/palette.h"
#include "io/image/ticks.h"

/* Any pointer may be nullptr. Without all of them the figure is the image itself. */
struct ht_figure_spec {
    int width, height;             /* of the image */
    const char *title;             /* UTF-8 */
    const struct ht_scale *y, *x;  /* from the top and from the left; both or neither */
    const struct ht_scale *colors; /* from the lowest level */
};

struct ht_figure {
    int width, height;
    int left, top; /* of the image */
    int zoom;      /* of lines and glyphs */
    int item_count;
    struct ht_figure_item *items;
};

/* With margins, two of the palette's levels become black and white, and their pixels take the
 * adjacent level. Release the figure even after a failure. */
int ht_figure_init(struct ht_figure *figure, const struct ht_figure_spec *spec,
                   struct ht_palette *palette, struct ht_error *err);
void ht_figure_release(struct ht_figure *figure);

/* Completes a row of the figure. If it crosses the image, those levels are already at `left`. */
void ht_figure_draw_row(const struct ht_figure *figure, int row, uint8_t *levels);

#endif
