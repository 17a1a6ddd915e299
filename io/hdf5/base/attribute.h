/* Reading attributes of any stored type. Call these under ht_hdf5_lock. */
#ifndef HT_IO_HDF5_BASE_ATTRIBUTE_H
#define HT_IO_HDF5_BASE_ATTRIBUTE_H

#include "io/conventions/tree.h"
#include "io/hdf5/base/types.h"

bool ht_hdf5_has_attribute(hid_t object, const char *name);

/* A new set of the names, in the order of creation where that is tracked. Listing or copying
 * attributes loads them whole, so this fails if that would pass `memory_bytes`, the limit of
 * --memory; 0 is no limit. nullptr after a failure. */
json_t *ht_hdf5_list_attributes(hid_t object, size_t memory_bytes, struct ht_error *err);

/* For the caller to free; several strings are joined with newlines. nullptr if the attribute is
 * absent or is not text. */
char *ht_hdf5_read_text_attribute(hid_t object, const char *name);

/* True if the attribute is this text, in any case. */
bool ht_hdf5_attribute_equals(hid_t object, const char *name, const char *text);

/* An absent or empty attribute has a count of 0. False if it is not numeric, or has more numbers
 * than fit. */
bool ht_hdf5_read_numeric_attribute(hid_t object, const char *name, struct ht_number_list *numbers);

/* As the tree's `read_value`. One number or string is not a list. */
json_t *ht_hdf5_read_json_attribute(hid_t object, const char *name);

/* The values of an attribute or a dataset. `read` converts all of them to a type in memory. */
struct ht_hdf5_values {
    hid_t type;
    size_t count;
    bool (*read)(const void *context, hid_t memory_type, void *buffer);
    const void *context;
    bool joins_characters; /* strings of one character are the characters of one string */
};

/* As the functions for attributes above. */
char *ht_hdf5_read_text(const struct ht_hdf5_values *values);
bool ht_hdf5_read_numbers(const struct ht_hdf5_values *values, struct ht_number_list *numbers);
json_t *ht_hdf5_read_json(const struct ht_hdf5_values *values); /* always a list */

#endif
