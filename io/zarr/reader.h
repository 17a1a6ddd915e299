/* The chunks of one Zarr array. */
#ifndef HT_IO_ZARR_READER_H
#define HT_IO_ZARR_READER_H

#include "io/chunk/store_group.h"
#include "io/zarr/array.h"

/* A zeroed reader can be released. */
struct ht_zarr_reader {
    struct ht_chunk_store store; /* first, so that it can be converted to this */
    struct ht_store_group group;
    const struct ht_zarr_array *array;
    const char *directory;
    char *key_prefix;           /* with the directory */
    struct ht_chunk_grid files; /* in C order */
    uint8_t *validated_indexes; /* atomic; a bit for each Zarr shard whose checksum is right */
};

/* Borrows every argument. The array must be numeric. */
int ht_zarr_reader_init(struct ht_zarr_reader *reader, const struct ht_zarr_array *array,
                        const struct ht_layout *layout, const char *directory, const char *label,
                        struct ht_error *err);
void ht_zarr_reader_release(struct ht_zarr_reader *reader);

/* ---- reference.c: the specification's steps one by one, sharing only the decompressors ---- */

ht_read_method ht_zarr_read_reference;

/* The flat list of the elements of a small array of numbers or strings, or nullptr. */
json_t *ht_zarr_read_values(const struct ht_zarr_array *array, const char *directory);

#endif
