/* libtiff handles, each with its own descriptor and error message, for one thread at a time. */
#ifndef HT_IO_TIFF_LIBRARY_H
#define HT_IO_TIFF_LIBRARY_H

#include <jansson.h>
#include <tiffio.h>

#include "kernels/core/region.h"
#include "kernels/core/status.h"

/* The tags that libtiff may not know. */
enum {
    HT_TAG_PIXEL_SCALE = 33550,
    HT_TAG_METAMORPH_PLANES = 33629,
    HT_TAG_TIEPOINTS = 33922,
    HT_TAG_TRANSFORMATION = 34264,
    HT_TAG_GEOKEYS = 34735,
    HT_TAG_GEOKEY_DOUBLES = 34736,
    HT_TAG_GEOKEY_TEXT = 34737,
    HT_TAG_GDAL_METADATA = 42112,
    HT_TAG_GDAL_NODATA = 42113,
    HT_TAG_IMAGEJ_METADATA = 50839,
    HT_TAG_RPC = 50844
};

/* A zeroed handle is closed. An open one must not move. */
struct ht_tiff_handle {
    TIFF *tiff;
    const char *path;
    int fd;
    int64_t file_bytes, position;
    /* libtiff reads a directory in many small parts. */
    struct ht_interval buffered;
    uint8_t buffer[4096];
    char message[256]; /* libtiff's first error */
};

bool ht_tiff_identify_file(const char *path);

/* Reads only the header. Borrows `path`. Close the handle even after a failure. */
int ht_tiff_handle_open(struct ht_tiff_handle *handle, const char *path, struct ht_error *err);
void ht_tiff_handle_close(struct ht_tiff_handle *handle);

/* Returns false at the end of the file, or after an error. */
bool ht_tiff_read_bytes(struct ht_tiff_handle *handle, int64_t offset, void *data, int64_t bytes);

/* Makes the directory (IFD) at `offset` the current one. */
int ht_tiff_read_directory(struct ht_tiff_handle *handle, int64_t offset, struct ht_error *err);

/* Records libtiff's message, or `cause` if it has none, as the reason why the file is unreadable.
 */
int ht_tiff_report_error(const struct ht_tiff_handle *handle, const char *cause,
                         struct ht_error *err);

/* Lists the offsets of the main chain of directories, which has at least one. The caller frees
 * `*offsets`, even after a failure. */
int ht_tiff_list_directories(struct ht_tiff_handle *handle, int64_t **offsets, int64_t *count,
                             struct ht_error *err);

/* A tag of the current directory: text, which lasts as long as that; or a new list of numbers.
 * Both are nullptr if the tag is absent or of another type. */
const char *ht_tiff_get_text(const struct ht_tiff_handle *handle, uint32_t tag);
json_t *ht_tiff_get_numbers(const struct ht_tiff_handle *handle, uint32_t tag);
uint32_t ht_tiff_count_values(const struct ht_tiff_handle *handle, uint32_t tag);

#endif
