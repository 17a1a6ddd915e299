/* The bytes of little-endian TIFF directories. libtiff writes only in its own order, one directory
 * after its data, so outputs are written here and read back by libtiff. */
#ifndef HT_IO_TIFF_DIRECTORY_H
#define HT_IO_TIFF_DIRECTORY_H

#include "io/tiff/library.h"

/* Fields are a JSON object that maps a tag's number to [type, value]. The value is text, a number
 * or a list of numbers; a rational is two. Takes ownership of `value`, and ignores nullptr. */
void ht_tiff_set_field(json_t *fields, int tag, TIFFDataType type, json_t *value);

/* Directories, followed by their tables of tile offsets. With `data` nullptr, it only measures. */
struct ht_tiff_index {
    bool is_big;
    int64_t start; /* the offset of `data` in the file */
    uint8_t *data; /* zeroed */
    int64_t directory_end, table_end;
    int64_t first_offset, next_pointer; /* of the main chain: its start, and the end's link */
};

/* Appends a directory, and returns its offset. It joins the main chain unless `is_child` is set. */
int64_t ht_tiff_index_append(struct ht_tiff_index *index, const json_t *fields,
                             const struct ht_interval *tiles, int64_t tile_count, bool is_child);

/* Returns the size of the file's header. */
size_t ht_tiff_format_header(const struct ht_tiff_index *index, uint8_t header[16]);

#endif
