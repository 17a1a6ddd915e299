/* OME-Zarr: the axes and positions of a multiscale image. */
#ifndef HT_IO_ZARR_OME_H
#define HT_IO_ZARR_OME_H

#include "io/conventions/description.h"
#include "io/zarr/hierarchy.h"

/* Sets the name, role, origin, spacing and units of each dimension of a level, and borrows the
 * strings. Appends to `features` what only OME-Zarr can hold. */
int ht_ome_read_dimensions(const struct ht_zarr_location *location, int rank, const char *label,
                           struct ht_dimension *dimensions, json_t *features, struct ht_error *err);

/* The name that OME-Zarr gives an axis of this rank; nullptr past 5 axes. */
const char *ht_ome_get_default_name(int rank, int axis);
/* Whether the axes are time, a channel, then space, as OME-Zarr requires. */
bool ht_ome_has_valid_axes(const struct ht_description *description);

/* An entry of "multiscales" for the levels at `paths`, each of which halves the last two axes. */
json_t *ht_ome_describe_multiscale(const struct ht_description *description, const json_t *paths,
                                   int zarr_version);
/* The input's "omero" as it applies to the output, or nullptr. `range` may be nullptr. */
json_t *ht_ome_derive_omero(const json_t *omero, const struct ht_description *description,
                            const double range[2]);

#endif
