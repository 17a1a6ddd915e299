/* Where an input's elements lie, from its coordinates, its geotransform or its voxel sizes. */
#ifndef HT_IO_CONVENTIONS_POSITIONS_H
#define HT_IO_CONVENTIONS_POSITIONS_H

#include "io/input.h"

struct ht_positions {
    /* The metadata's. An evenly spaced coordinate gives `origin` and `spacing`, in `units`. */
    struct ht_dimension dimensions[HT_MAX_RANK];
    struct ht_geotransform geotransform; /* in the units of the coordinates, if there are any */
};

/* Reads the coordinates of the axes whose bits are set in `axis_mask`, and of the spatial ones. */
int ht_input_find_positions(const struct ht_input *input, uint32_t axis_mask, size_t memory_bytes,
                            struct ht_positions *positions, struct ht_error *err);

/* Sets `*values`, which the caller frees, to every position along a dimension of ht_positions that
 * has a spacing or a coordinate. */
int ht_input_read_positions(const struct ht_input *input, const struct ht_dimension *dimension,
                            size_t memory_bytes, double **values, struct ht_error *err);

/* Sets `*definition`, which the caller frees, to the CRS that the input states, or to nullptr. */
int ht_input_find_crs(const struct ht_input *input, char **definition, struct ht_error *err);

/* Converts the geotransform of an input's positions to the units of its CRS. It loads PROJ. */
int ht_positions_convert_to_crs(struct ht_positions *positions, const struct ht_input *input,
                                const char *crs, struct ht_error *err);

/* The geotransform of the output. It is unknown if one of its axes is reduced. */
struct ht_geotransform ht_geotransform_derive(const struct ht_geotransform *input,
                                              const struct ht_derivation *derivation);

/* Whether the dimension's role, units or name make it a latitude ('Y') or a longitude ('X'). */
bool ht_dimension_is_geographic(const struct ht_dimension *dimension, char role);

/* 'X' or 'Y' for an axis of a map, by its role or its name; otherwise 0. */
char ht_dimension_get_map_role(const struct ht_dimension *dimension);

/* As below, and for the scanning angles of a geostationary grid. */
double ht_get_coordinate_metres(const struct ht_input *input, const char *units);

/* The metres in one of these units, which may be nullptr; 0 if they are not a known length. */
double ht_get_unit_metres(const char *units);

#endif
