#include "io/image/figure.h"

#include <iconv.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/image/font.h"
#include "kernels/core/region.h"

/* Lengths are in pixels, before the zoom. */
enum {
    FOREGROUND_LEVEL = 63,
    BACKGROUND_LEVEL = 191,
    MAX_TEXT_LENGTH = 256,
    MAX_ITEMS = 6 * HT_MAX_TICKS + 12,
    GAP = 4,
    TICK_LENGTH = 4,
    MARGIN = 8,
    BAR_WIDTH = 14,
    MIN_BAR_HEIGHT = 80,
    VERTICAL_TICK_DISTANCE = 48,
    SIDE_PER_ZOOM = 800
};

enum item_kind { ITEM_IMAGE, ITEM_LINE, ITEM_BAR, ITEM_TEXT };

/* A rectangle, relative to the image's top left corner. Later items cover earlier ones. */
struct ht_figure_item {
    enum item_kind kind;
    int x, y, width, height;
    wchar_t text[MAX_TEXT_LENGTH];
};

static struct ht_figure_item *add_item(struct ht_figure *figure, enum item_kind kind, int x, int y,
                                       int width, int height)
{
    struct ht_figure_item *item = &figure->items[figure->item_count++];
    *item = (struct ht_figure_item){kind, x, y, width, height};
    return item;
}

/* `anchor_x` and `anchor_y` are the fractions of the text's box that lie before `x` and `y`. The
 * text ends at its first byte that is not UTF-8. */
static void add_text(struct ht_figure *figure, const char *text, int x, int y, double anchor_x,
                     double anchor_y)
{
    struct ht_figure_item *item =
        add_item(figure, ITEM_TEXT, x, y, 0, HT_GLYPH_HEIGHT * figure->zoom);
    char *input = (char *)text, *output = (char *)item->text;
    size_t input_bytes = strlen(text), output_bytes = sizeof item->text;
    iconv_t converter = iconv_open("WCHAR_T", "UTF-8");
    if ((intptr_t)converter != -1) {
        iconv(converter, &input, &input_bytes, &output, &output_bytes);
        iconv_close(converter);
    }
    item->width = (int)((wchar_t *)output - item->text) * HT_GLYPH_WIDTH * figure->zoom;
    item->x -= (int)(anchor_x * item->width);
    item->y -= (int)(anchor_y * item->height);
    figure->item_count -= item->width == 0;
}

static void add_outline(struct ht_figure *figure, int x, int width, int height)
{
    const int zoom = figure->zoom;
    add_item(figure, ITEM_LINE, x - zoom, -zoom, width + 2 * zoom, zoom);
    add_item(figure, ITEM_LINE, x - zoom, height, width + 2 * zoom, zoom);
    add_item(figure, ITEM_LINE, x - zoom, 0, zoom, height);
    add_item(figure, ITEM_LINE, x + width, 0, zoom, height);
}

static int locate_tick(const struct ht_figure *figure, double fraction, int length)
{
    return (int)ht_clamp(lrint(fraction * length - figure->zoom / 2.0), 0, length - 1);
}

/* Ticks point right from `x`, with the scale from the bottom, or left with the scale from the top.
 */
static void add_vertical_axis(struct ht_figure *figure, const struct ht_scale *scale, int x,
                              int height, bool points_right)
{
    const int zoom = figure->zoom, length = TICK_LENGTH * zoom, offset = length + GAP * zoom;
    struct ht_tick ticks[HT_MAX_TICKS];
    const int count = ht_scale_choose_ticks(
        scale, (int)ht_max(2, height / (VERTICAL_TICK_DISTANCE * zoom)), ticks);
    for (const struct ht_tick *tick = ticks; tick < ticks + count; tick++) {
        const int y =
            locate_tick(figure, points_right ? 1 - tick->fraction : tick->fraction, height);
        add_item(figure, ITEM_LINE, points_right ? x : x - length, y, length, zoom);
        add_text(figure, tick->text, points_right ? x + offset : x - offset, y, !points_right, 0.5);
    }
    add_text(figure, scale->label, points_right ? x - BAR_WIDTH * zoom : x, -2 * GAP * zoom,
             !points_right, 1);
}

static void add_horizontal_axis(struct ht_figure *figure, const struct ht_scale *scale, int width,
                                int y)
{
    const int zoom = figure->zoom, length = TICK_LENGTH * zoom, text_y = y + length + GAP * zoom;
    struct ht_tick ticks[HT_MAX_TICKS];
    int count = ht_scale_choose_ticks(scale, HT_MAX_TICKS, ticks), text_length = 6;
    for (int i = 0; i < count; i++)
        text_length = (int)ht_max(text_length, (int64_t)strlen(ticks[i].text));
    count =
        ht_scale_choose_ticks(scale, width / ((text_length + 3) * HT_GLYPH_WIDTH * zoom), ticks);
    for (const struct ht_tick *tick = ticks; tick < ticks + count; tick++) {
        const int x = locate_tick(figure, tick->fraction, width);
        add_item(figure, ITEM_LINE, x, y, zoom, length);
        add_text(figure, tick->text, x, text_y, 0.5, 0);
    }
    add_text(figure, scale->label, width / 2, text_y + (HT_GLYPH_HEIGHT + GAP) * zoom, 0.5, 0);
}

/* Sets the figure's size and origin to those of its items' bounding box, with a margin. */
static void fit_items(struct ht_figure *figure, int margin)
{
    int left = 0, top = 0, right = 0, bottom = 0;
    for (const struct ht_figure_item *item = figure->items;
         item < figure->items + figure->item_count; item++) {
        left = (int)ht_min(left, item->x);
        top = (int)ht_min(top, item->y);
        right = (int)ht_max(right, item->x + item->width);
        bottom = (int)ht_max(bottom, item->y + item->height);
    }
    figure->left = margin - left;
    figure->top = margin - top;
    figure->width = right - left + 2 * margin;
    figure->height = bottom - top + 2 * margin;
}

int ht_figure_init(struct ht_figure *figure, const struct ht_figure_spec *spec,
                   struct ht_palette *palette, struct ht_error *err)
{
    *figure = (struct ht_figure){.width = spec->width, .height = spec->height};
    if (!spec->title && !spec->y && !spec->colors)
        return HT_OK;
    figure->items = malloc(MAX_ITEMS * sizeof *figure->items);
    if (!figure->items)
        return ht_fail_out_of_memory(err);
    palette->colors[FOREGROUND_LEVEL] = (struct ht_color){0, 0, 0};
    palette->colors[BACKGROUND_LEVEL] = (struct ht_color){255, 255, 255};
    const int zoom = figure->zoom = 1 + (int)ht_max(spec->width, spec->height) / SIDE_PER_ZOOM;
    add_item(figure, ITEM_IMAGE, 0, 0, spec->width, spec->height);
    if (spec->y) {
        add_outline(figure, 0, spec->width, spec->height);
        add_vertical_axis(figure, spec->y, -zoom, spec->height, false);
        add_horizontal_axis(figure, spec->x, spec->width, spec->height + zoom);
    }
    if (spec->colors) {
        fit_items(figure, 0);
        const int x = figure->width - figure->left + 2 * MARGIN * zoom, width = BAR_WIDTH * zoom;
        const int height = (int)ht_max(spec->height, (int64_t)MIN_BAR_HEIGHT * zoom);
        add_item(figure, ITEM_BAR, x, 0, width, height);
        add_outline(figure, x, width, height);
        add_vertical_axis(figure, spec->colors, x + width + zoom, height, true);
    }
    fit_items(figure, 0);
    if (spec->title)
        add_text(figure, spec->title, spec->width / 2, -figure->top - GAP * zoom, 0.5, 1);
    fit_items(figure, MARGIN * zoom);
    return HT_OK;
}

void ht_figure_release(struct ht_figure *figure)
{
    free(figure->items);
}

static uint8_t avoid_reserved_level(int level)
{
    return (uint8_t)(level + (level == FOREGROUND_LEVEL) - (level == BACKGROUND_LEVEL));
}

/* `levels` starts at the item's left edge, and `row` is relative to its top. */
static void draw_item_row(const struct ht_figure_item *item, int zoom, int row, uint8_t *levels)
{
    if (item->kind == ITEM_LINE)
        memset(levels, FOREGROUND_LEVEL, item->width);
    if (item->kind == ITEM_BAR)
        memset(levels,
               avoid_reserved_level(
                   (int)lrint((1 - (row + 0.5) / item->height) * (HT_LEVEL_COUNT - 1))),
               item->width);
    for (int x = 0; item->kind == ITEM_TEXT && x < item->width; x++)
        if (ht_glyph_has_pixel((uint32_t)item->text[x / zoom / HT_GLYPH_WIDTH], row / zoom,
                               x / zoom % HT_GLYPH_WIDTH))
            levels[x] = FOREGROUND_LEVEL;
}

void ht_figure_draw_row(const struct ht_figure *figure, int row, uint8_t *levels)
{
    const struct ht_figure_item *image = figure->items;
    if (!image)
        return;
    const int y = row - figure->top;
    for (int x = -figure->left; x < figure->width - figure->left; x++) {
        const bool is_in_image = y >= 0 && y < image->height && x >= 0 && x < image->width;
        uint8_t *level = &levels[x + figure->left];
        *level = is_in_image ? avoid_reserved_level(*level) : BACKGROUND_LEVEL;
    }
    for (const struct ht_figure_item *item = image + 1; item < image + figure->item_count; item++)
        if (y >= item->y && y < item->y + item->height)
            draw_item_row(item, figure->zoom, y - item->y, levels + figure->left + item->x);
}
