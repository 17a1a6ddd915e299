#include "io/image/encoder.h"

enum {
    FILE_HEADER_BYTES = 14,
    INFO_HEADER_BYTES = 40,
    PIXELS_OFFSET = FILE_HEADER_BYTES + INFO_HEADER_BYTES + 4 * HT_PALETTE_SIZE,
    ROW_ALIGNMENT = 4,
    PIXELS_PER_METRE = 3780 /* 96 per inch */
};

/* The file's size, padding and headers included, must fit in 32 bits. */
#define MAX_PIXELS INT64_C(4000000000)

static void write_integer(FILE *stream, uint32_t number, int bytes)
{
    for (int byte = 0; byte < bytes; byte++)
        fputc((uint8_t)(number >> 8 * byte), stream);
}

static int get_padding_bytes(int width)
{
    return (ROW_ALIGNMENT - width % ROW_ALIGNMENT) % ROW_ALIGNMENT;
}

static bool begin_image(void **state, FILE *stream, int width, int height,
                        const struct ht_palette *palette)
{
    const uint32_t pixel_bytes = (uint32_t)(width + get_padding_bytes(width)) * height;
    *state = stream;
    fputs("BM", stream);
    write_integer(stream, PIXELS_OFFSET + pixel_bytes, 4);
    write_integer(stream, 0, 4); /* reserved */
    write_integer(stream, PIXELS_OFFSET, 4);

    write_integer(stream, INFO_HEADER_BYTES, 4);
    write_integer(stream, width, 4);
    write_integer(stream, -height, 4); /* negative: rows run from the top down */
    write_integer(stream, 1, 2);       /* planes */
    write_integer(stream, 8, 2);       /* bits per pixel */
    write_integer(stream, 0, 4);       /* no compression */
    write_integer(stream, pixel_bytes, 4);
    write_integer(stream, PIXELS_PER_METRE, 4);
    write_integer(stream, PIXELS_PER_METRE, 4);
    write_integer(stream, HT_PALETTE_SIZE, 4);
    write_integer(stream, 0, 4); /* all colours are required */

    for (int level = 0; level < HT_PALETTE_SIZE; level++) {
        const struct ht_color color = palette->colors[level];
        write_integer(stream, color.red << 16 | color.green << 8 | color.blue, 4);
    }
    return !ferror(stream);
}

static bool write_row(void *stream, const uint8_t *levels, int width)
{
    fwrite(levels, 1, width, stream);
    write_integer(stream, 0, get_padding_bytes(width));
    return !ferror(stream);
}

static bool end_image(void *stream)
{
    return !ferror(stream);
}

static void release_state(void *)
{
}

const struct ht_image_encoder ht_bmp_encoder = {".bmp",    MAX_PIXELS, begin_image,
                                                write_row, end_image,  release_state};
