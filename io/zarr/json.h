/* The JSON of Zarr's metadata, which in practice has numbers that Jansson lacks. */
#ifndef HT_IO_ZARR_JSON_H
#define HT_IO_ZARR_JSON_H

#include <jansson.h>
#include <string.h>

#include "kernels/core/status.h"

/* NaN, the infinities and integers beyond int64_t become strings. Returns nullptr if the text is
 * not JSON, and then sets `error`. */
json_t *ht_zarr_parse_json(const char *text, size_t length, json_error_t *error);

/* Returns the object in a file, or nullptr. An absent file is not an error. */
json_t *ht_zarr_load_json(const char *directory, const char *name, struct ht_error *err);

/* Returns the text for the caller to free, or nullptr without memory. Fill values beyond int64_t
 * become numbers again. */
char *ht_zarr_format_json(const json_t *document);

/* Returns `fallback` unless the member is a string. */
static inline const char *ht_json_get_text(const json_t *object, const char *key,
                                           const char *fallback)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : fallback;
}

static inline bool ht_json_has_text(const json_t *object, const char *key, const char *expected)
{
    return strcmp(ht_json_get_text(object, key, ""), expected) == 0;
}

static inline json_t *ht_json_from_integers(int count, const int64_t *integers)
{
    json_t *list = json_array();
    for (int i = 0; i < count; i++)
        json_array_append_new(list, json_integer(integers[i]));
    return list;
}

#endif
