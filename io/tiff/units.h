/* The spellings of the units of length and time that microscopy files use. */
#ifndef HT_IO_TIFF_UNITS_H
#define HT_IO_TIFF_UNITS_H

struct ht_tiff_unit {
    const char *name;   /* as in OME-Zarr and UDUNITS */
    const char *symbol; /* as in OME-XML */
    const char *imagej_name;
    const char *aliases; /* separated by spaces */
    double metres;       /* 0 for a unit of time */
};

/* By any spelling. Returns nullptr for nullptr or another unit. */
const struct ht_tiff_unit *ht_tiff_find_unit(const char *text);

/* Returns the unit's name, or `text` itself if it is not known. */
const char *ht_tiff_normalize_unit(const char *text);

#endif
