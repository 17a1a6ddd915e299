/* What a series' tags say of its values and their positions, as a tree and as metadata. */
#ifndef HT_IO_TIFF_MEANING_H
#define HT_IO_TIFF_MEANING_H

#include "io/conventions/json_tree.h"
#include "io/tiff/series.h"

#define HT_TIFF_DATA_PATH "/data"
#define HT_TIFF_MASK_PATH "/missing"

enum ht_tiff_mask_source { HT_TIFF_NO_MASK, HT_TIFF_MASK_PAGES, HT_TIFF_ALPHA };

/* As in GDAL, only one source applies: a mask, else the no-data value, else alpha. */
enum ht_tiff_mask_source ht_tiff_find_mask_source(const struct ht_tiff_series *series);

/* The no-data value that the tags state, if the dtype has it. */
bool ht_tiff_get_nodata(const struct ht_tiff_series *series, long double *nodata);

/* Adds the nodes of the coordinates and of the mask to an empty tree. */
void ht_tiff_add_auxiliary_nodes(const struct ht_tiff_series *series, struct ht_json_tree *tree);

/* Adds the node of the series at `path`, and interprets it. If the bands differ in their encodings,
 * `*bands` receives those, for the caller to free, and the metadata describes the unpacked values.
 * Release `metadata` even after a failure.
 */
int ht_tiff_read_metadata(struct ht_tiff_series *series, struct ht_json_tree *tree,
                          const char *path, const char *label,
                          const struct ht_read_options *options, struct ht_metadata *metadata,
                          struct ht_value_encoding **bands, struct ht_error *err);

#endif
