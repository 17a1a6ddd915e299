#include <png.h>
#include <zlib.h> /* for Z_RLE */

#include "io/image/encoder.h"

/* libpng's default handlers print. The failed write or allocation has set errno. */
static void handle_error(png_structp png, png_const_charp)
{
    png_longjmp(png, 1);
}

static void ignore_warning(png_structp, png_const_charp)
{
}

static bool write_header(png_structp png, png_infop info, int width, int height,
                         const struct ht_palette *palette)
{
    png_color colors[HT_PALETTE_SIZE];
    for (int level = 0; level < HT_PALETTE_SIZE; level++) {
        const struct ht_color color = palette->colors[level];
        colors[level] = (png_color){color.red, color.green, color.blue};
    }
    if (setjmp(png_jmpbuf(png)))
        return false;
    png_set_IHDR(png, info, width, height, 8, PNG_COLOR_TYPE_PALETTE, PNG_INTERLACE_NONE,
                 PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    png_set_PLTE(png, info, colors, HT_PALETTE_SIZE);
    /* The palette is ordered, so the Paeth filter works on indices and leaves mostly runs. */
    png_set_filter(png, PNG_FILTER_TYPE_BASE, PNG_FILTER_PAETH);
    png_set_compression_strategy(png, Z_RLE);
    png_write_info(png, info);
    return true;
}

static bool begin_image(void **state, FILE *stream, int width, int height,
                        const struct ht_palette *palette)
{
    png_structp png =
        png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, handle_error, ignore_warning);
    *state = png;
    png_infop info = png_create_info_struct(png);
    if (!info)
        return false;
    png_init_io(png, stream);
    const bool is_written = write_header(png, info, width, height, palette);
    png_destroy_info_struct(png, &info);
    return is_written;
}

static bool write_row(void *png, const uint8_t *levels, int)
{
    if (setjmp(png_jmpbuf(png)))
        return false;
    png_write_row(png, levels);
    return true;
}

static bool end_image(void *png)
{
    if (setjmp(png_jmpbuf(png)))
        return false;
    png_write_end(png, nullptr);
    return true;
}

static void release_state(void *state)
{
    png_structp png = state;
    png_destroy_write_struct(&png, nullptr);
}

const struct ht_image_encoder ht_png_encoder = {".png",    INT64_MAX, begin_image,
                                                write_row, end_image, release_state};
