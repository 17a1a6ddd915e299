#include "io/tiff/directory.h"

#include <stdlib.h>
#include <string.h>

#include "io/util/number_text.h"

enum { MAX_FIELDS = 64 };

void ht_tiff_set_field(json_t *fields, int tag, TIFFDataType type, json_t *value)
{
    json_object_set_new(fields, ht_format_number(tag).text, json_pack("[io]", type, value));
}

static void store_bytes(const struct ht_tiff_index *index, int64_t offset, const void *data,
                        int64_t bytes)
{
    if (index->data)
        memcpy(index->data + (offset - index->start), data, (size_t)bytes);
}

static void store_integer(const struct ht_tiff_index *index, int64_t offset, int64_t value,
                          int bytes)
{
    store_bytes(index, offset, &value, bytes);
}

/* Stores the start of an entry, and returns the offset for its values: in the entry if they fit,
 * and else at `*end`, which is advanced. */
static int64_t begin_entry(const struct ht_tiff_index *index, int64_t entry, int tag,
                           TIFFDataType type, int64_t count, int64_t *end)
{
    const int word_bytes = index->is_big ? 8 : 4;
    const int64_t bytes = count * TIFFDataWidth(type), offset = *end;
    store_integer(index, entry, tag, 2);
    store_integer(index, entry + 2, type, 2);
    store_integer(index, entry + 4, count, word_bytes);
    if (bytes <= word_bytes)
        return entry + 4 + word_bytes;
    store_integer(index, entry + 4 + word_bytes, offset, word_bytes);
    *end += ht_round_up(bytes, 2);
    return offset;
}

static void store_field(struct ht_tiff_index *index, int64_t entry, int tag, const json_t *field)
{
    const json_t *value = json_array_get(field, 1);
    TIFFDataType type = (TIFFDataType)json_integer_value(json_array_get(field, 0));
    type = type == TIFF_IFD8 && !index->is_big ? TIFF_IFD : type;
    const int64_t count = json_is_string(value)  ? (int64_t)json_string_length(value) + 1
                          : json_is_array(value) ? (int64_t)json_array_size(value)
                                                 : 1;
    const int parts = type == TIFF_RATIONAL ? 2 : 1, width = TIFFDataWidth(type) / parts;
    const int64_t offset =
        begin_entry(index, entry, tag, type, count / parts, &index->directory_end);
    if (json_is_string(value))
        store_bytes(index, offset, json_string_value(value), count);
    for (int64_t i = 0; !json_is_string(value) && i < count; i++) {
        const json_t *item = json_is_array(value) ? json_array_get(value, (size_t)i) : value;
        const double real = json_number_value(item);
        if (type == TIFF_DOUBLE)
            store_bytes(index, offset + i * width, &real, width);
        else
            store_integer(index, offset + i * width, (int64_t)real, width);
    }
}

static void store_tile_table(struct ht_tiff_index *index, int64_t entry, int tag,
                             const struct ht_interval *tiles, int64_t count)
{
    const bool is_offset = tag == TIFFTAG_TILEOFFSETS;
    const TIFFDataType type = is_offset && index->is_big ? TIFF_LONG8 : TIFF_LONG;
    const int width = TIFFDataWidth(type);
    const int64_t offset = begin_entry(index, entry, tag, type, count, &index->table_end);
    for (int64_t i = 0; index->data && i < count; i++)
        store_integer(index, offset + i * width,
                      is_offset && tiles[i].count ? tiles[i].start : tiles[i].count, width);
}

struct entry {
    int tag;
    const json_t *field; /* nullptr for a table of tiles */
};

static int compare_entries(const void *a, const void *b)
{
    return ((const struct entry *)a)->tag - ((const struct entry *)b)->tag;
}

int64_t ht_tiff_index_append(struct ht_tiff_index *index, const json_t *fields,
                             const struct ht_interval *tiles, int64_t tile_count, bool is_child)
{
    struct entry entries[MAX_FIELDS] = {{TIFFTAG_TILEOFFSETS}, {TIFFTAG_TILEBYTECOUNTS}};
    int count = 2;
    const char *key;
    const json_t *field;
    json_object_foreach ((json_t *)fields, key, field)
        if (count < MAX_FIELDS)
            entries[count++] = (struct entry){(int)strtol(key, nullptr, 10), field};
    qsort(entries, (size_t)count, sizeof *entries, compare_entries);

    const int word_bytes = index->is_big ? 8 : 4, count_bytes = index->is_big ? 8 : 2;
    const int64_t offset = index->directory_end, entry_bytes = 4 + 2 * word_bytes;
    const int64_t next_pointer = offset + count_bytes + count * entry_bytes;
    index->directory_end = next_pointer + word_bytes;
    store_integer(index, offset, count, count_bytes);
    for (int i = 0; i < count; i++) {
        const int64_t entry = offset + count_bytes + i * entry_bytes;
        if (entries[i].field)
            store_field(index, entry, entries[i].tag, entries[i].field);
        else
            store_tile_table(index, entry, entries[i].tag, tiles, tile_count);
    }
    if (is_child)
        return offset;
    if (index->next_pointer)
        store_integer(index, index->next_pointer, offset, word_bytes);
    else
        index->first_offset = offset;
    index->next_pointer = next_pointer;
    return offset;
}

size_t ht_tiff_format_header(const struct ht_tiff_index *index, uint8_t header[16])
{
    const size_t word_bytes = index->is_big ? 8 : 4;
    memcpy(header, index->is_big ? "II+\0\10\0\0" : "II*\0\0\0\0", 8);
    memcpy(header + word_bytes, &index->first_offset, word_bytes);
    return 2 * word_bytes;
}
