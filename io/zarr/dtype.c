/* Zarr's data types and fill values. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "io/conventions/json_tree.h"
#include "io/util/text.h"
#include "io/zarr/array.h"

enum { MAX_STRING_BYTES = 1 << 16, BASE64_DIGITS = 11 };

static const char base64_alphabet[] =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

json_t *ht_zarr_describe_dtype(enum ht_dtype dtype, int version)
{
    const size_t size = ht_dtype_get_size(dtype);
    const int kind = ht_dtype_is_unsigned(dtype) ? 'u' : ht_dtype_is_integer(dtype) ? 'i' : 'f';
    return version == 2 ? json_sprintf("%c%c%zu", size > 1 ? '<' : '|', kind, size)
                        : json_string(ht_dtype_get_name(dtype));
}

/* Version 2 names a type without its byte order here. */
static bool find_number_type(struct ht_zarr_array *array, const char *name)
{
    array->is_boolean = strcmp(name, array->version == 2 ? "b1" : "bool") == 0;
    bool is_found = array->is_boolean;
    for (int dtype = 0; !is_found && dtype < HT_DTYPE_COUNT; dtype++) {
        json_t *candidate = ht_zarr_describe_dtype((enum ht_dtype)dtype, array->version);
        is_found =
            candidate && strcmp(name, json_string_value(candidate) + (array->version == 2)) == 0;
        array->dtype = (enum ht_dtype)dtype;
        json_decref(candidate);
    }
    array->element_bytes = is_found ? ht_dtype_get_size(array->dtype) : 0;
    return is_found;
}

static bool set_string_type(struct ht_zarr_array *array, enum ht_zarr_element element,
                            int64_t bytes)
{
    array->element = element;
    array->element_bytes = (size_t)ht_clamp(bytes, 1, MAX_STRING_BYTES);
    return (int64_t)array->element_bytes == bytes && (element != HT_ZARR_UTF32 || bytes % 4 == 0);
}

bool ht_zarr_parse_dtype(struct ht_zarr_array *array, const json_t *dtype)
{
    const char *name = json_is_string(dtype) ? json_string_value(dtype)
                                             : ht_json_get_text(dtype, "name", "compound");
    snprintf(array->type_name, sizeof array->type_name, "%s", name);
    if (strcmp(name, "|O") == 0 || strcmp(name, "string") == 0)
        return set_string_type(array, HT_ZARR_VARIABLE_UTF8, 1);
    if (array->version == 3) {
        const int64_t bytes = json_integer_value(
            json_object_get(json_object_get(dtype, "configuration"), "length_bytes"));
        if (strcmp(name, "fixed_length_utf32") == 0)
            return set_string_type(array, HT_ZARR_UTF32, bytes);
        return strcmp(name, "null_terminated_bytes") == 0
                   ? set_string_type(array, HT_ZARR_BYTES, bytes)
                   : find_number_type(array, name);
    }
    if (!*name || !strchr("<>|", *name))
        return false;
    array->is_big_endian = *name++ == '>';
    if (*name != 'S' && *name != 'U')
        return find_number_type(array, name);
    const int64_t length = ht_clamp(strtoll(name + 1, nullptr, 10), 0, MAX_STRING_BYTES + 1);
    return *name == 'S' ? set_string_type(array, HT_ZARR_BYTES, length)
                        : set_string_type(array, HT_ZARR_UTF32, 4 * length);
}

bool ht_zarr_parse_fill(struct ht_zarr_array *array, const json_t *fill)
{
    array->has_fill = array->element == HT_ZARR_NUMBER && fill && !json_is_null(fill);
    if (!array->has_fill)
        return true;
    const char *text = json_string_value(fill);
    if (text && strncmp(text, "0x", 2) == 0) {
        char *end;
        array->fill_element = strtoull(text, &end, 16);
        return !*end && (size_t)(end - text) == 2 + 2 * array->element_bytes;
    }
    long double number;
    if (!ht_json_get_number(fill, &number) ||
        (ht_dtype_is_integer(array->dtype) && !ht_dtype_can_represent(array->dtype, number)))
        return false;
    ht_element_store(array->dtype, ht_value_from_number(array->dtype, number),
                     &array->fill_element);
    return true;
}

json_t *ht_zarr_describe_fill(enum ht_dtype dtype, long double fill)
{
    if (!isfinite(fill))
        return json_string(isnan(fill) ? "NaN" : fill > 0 ? "Infinity" : "-Infinity");
    return ht_dtype_is_integer(dtype) ? ht_json_from_number(fill) : json_real((double)fill);
}

/* The little-endian bytes, read as one big-endian number, followed by two zero bits. */
json_t *ht_zarr_encode_base64_number(double number)
{
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    bits = __builtin_bswap64(bits);
    char text[BASE64_DIGITS + 2] = {[BASE64_DIGITS] = '='};
    for (int i = 0; i < BASE64_DIGITS; i++, bits <<= 6)
        text[i] = base64_alphabet[bits >> 58];
    return json_string(text);
}

bool ht_zarr_decode_base64_number(const char *text, double *number)
{
    if (!text || strspn(text, base64_alphabet) != BASE64_DIGITS ||
        strcmp(text + BASE64_DIGITS, "=") != 0)
        return false;
    uint64_t bits = 0;
    for (int i = 0; i < BASE64_DIGITS; i++)
        bits |= (uint64_t)(strchr(base64_alphabet, text[i]) - base64_alphabet) << 58 >> 6 * i;
    bits = __builtin_bswap64(bits);
    memcpy(number, &bits, sizeof bits);
    return true;
}
