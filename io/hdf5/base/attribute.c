#include "io/hdf5/base/attribute.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "io/util/text.h"

enum {
    ATTRIBUTE_COPIES = 4,            /* that libhdf5 and we hold while one is copied */
    BASE_ATTRIBUTE_BYTES = 4 << 20,  /* of those copies, which the base memory covers */
    ATTRIBUTE_INFO_MESSAGE = 1 << 21 /* in an object header that may have dense attributes */
};

bool ht_hdf5_has_attribute(hid_t object, const char *name)
{
    return H5Aexists(object, name) > 0;
}

/* The size of the heap of dense attributes. Others take at most 64 KiB each, and are loaded with
 * the object. Asking for the size also walks a dataset's chunk index, so the header comes first. */
static size_t get_dense_attribute_bytes(hid_t object)
{
#if H5_VERSION_GE(1, 12, 0)
    H5O_native_info_t info;
    const unsigned header = H5O_NATIVE_INFO_HDR, sizes = H5O_NATIVE_INFO_META_SIZE;
    herr_t (*const get_info)(hid_t, H5O_native_info_t *, unsigned) = H5Oget_native_info;
#else
    H5O_info_t info;
    const unsigned header = H5O_INFO_HDR, sizes = H5O_INFO_META_SIZE;
    herr_t (*const get_info)(hid_t, H5O_info_t *, unsigned) = H5Oget_info2;
#endif
    if (get_info(object, &info, header) < 0 || !(info.hdr.mesg.present & ATTRIBUTE_INFO_MESSAGE) ||
        get_info(object, &info, sizes) < 0)
        return 0;
    return info.meta_size.attr.heap_size;
}

struct attribute_entry {
    char *name;
    int64_t creation_index;
};

struct attribute_list {
    struct attribute_entry *entries;
    size_t count;
};

static herr_t add_attribute_entry(hid_t, const char *name, const H5A_info_t *info, void *context)
{
    struct attribute_list *list = context;
    if ((list->count & (list->count - 1)) == 0) {
        void *entries = reallocarray(list->entries, 2 * list->count + 1, sizeof *list->entries);
        if (!entries)
            return -1;
        list->entries = entries;
    }
    list->entries[list->count] =
        (struct attribute_entry){strdup(name), info->corder_valid ? info->corder : 0};
    return list->entries[list->count++].name ? 0 : -1;
}

static int compare_attribute_entries(const void *first, const void *second)
{
    const struct attribute_entry *a = first, *b = second;
    if (a->creation_index != b->creation_index)
        return a->creation_index < b->creation_index ? -1 : 1;
    return strcmp(a->name, b->name);
}

/* To iterate in any order but the native one, libhdf5 would hold all values at once. */
static json_t *list_names(hid_t object)
{
    struct attribute_list list = {};
    const bool is_listed = H5Aiterate2(object, H5_INDEX_NAME, H5_ITER_NATIVE, nullptr,
                                       add_attribute_entry, &list) >= 0;
    json_t *names = is_listed ? json_object() : nullptr;
    if (is_listed && list.count > 1)
        qsort(list.entries, list.count, sizeof *list.entries, compare_attribute_entries);
    for (size_t i = 0; i < list.count; i++) {
        json_object_set_nocheck(names, list.entries[i].name, json_null());
        free(list.entries[i].name);
    }
    free(list.entries);
    return names;
}

json_t *ht_hdf5_list_attributes(hid_t object, size_t memory_bytes, struct ht_error *err)
{
    const size_t bytes = memory_bytes ? get_dense_attribute_bytes(object) : 0;
    const bool is_within_limit = ATTRIBUTE_COPIES * bytes <= memory_bytes + BASE_ATTRIBUTE_BYTES;
    json_t *names = is_within_limit ? list_names(object) : nullptr;
    if (names)
        return names;
    char *file = ht_hdf5_get_file_name(object), *path = ht_hdf5_get_path(object);
    if (is_within_limit)
        ht_record_error(err, HT_FAILED,
                        "%s:%s has attributes that are damaged, or too new for HDF5 %d.%d; build "
                        "halotile with a newer HDF5, or save the file in an older format",
                        file ? file : "", path ? path : "", H5_VERS_MAJOR, H5_VERS_MINOR);
    else
        ht_record_error(err, HT_USAGE,
                        "%s:%s has %s of attributes, which need --memory of at least %s",
                        file ? file : "", path ? path : "", ht_format_size(bytes).text,
                        ht_format_size(ATTRIBUTE_COPIES * bytes).text);
    free(path);
    free(file);
    return nullptr;
}

typedef void string_visitor(void *context, size_t index, const char *string, size_t length);

static bool visit_variable_strings(const struct ht_hdf5_values *values, string_visitor *visit,
                                   void *context)
{
    char **strings = (char **)calloc(values->count, sizeof *strings);
    const bool is_read = strings && values->read(values->context, values->type, (void *)strings);
    for (size_t i = 0; is_read && i < values->count; i++) {
        visit(context, i, strings[i] ? strings[i] : "", strings[i] ? strlen(strings[i]) : 0);
        H5free_memory(strings[i]);
    }
    free((void *)strings);
    return is_read;
}

static bool visit_strings(const struct ht_hdf5_values *values, string_visitor *visit, void *context)
{
    if (values->count == 0)
        return true;
    if (H5Tis_variable_str(values->type) > 0)
        return visit_variable_strings(values, visit, context);
    const size_t width = H5Tget_size(values->type);
    const bool is_space_padded = width > 1 && H5Tget_strpad(values->type) == H5T_STR_SPACEPAD;
    char *strings = calloc(values->count, width);
    const bool is_read = strings && values->read(values->context, values->type, strings);
    for (size_t i = 0; is_read && i < values->count; i++) {
        const char *string = strings + i * width;
        size_t length = strnlen(string, width);
        while (is_space_padded && length > 0 && string[length - 1] == ' ')
            length--;
        visit(context, i, string, length);
    }
    free(strings);
    return is_read;
}

static void print_characters(void *stream, size_t, const char *string, size_t length)
{
    fwrite(string, 1, length, stream);
}

static void print_line(void *stream, size_t index, const char *string, size_t length)
{
    fputs(index > 0 ? "\n" : "", stream);
    fwrite(string, 1, length, stream);
}

char *ht_hdf5_read_text(const struct ht_hdf5_values *values)
{
    char *text = nullptr;
    size_t length;
    FILE *stream =
        H5Tget_class(values->type) == H5T_STRING ? open_memstream(&text, &length) : nullptr;
    if (!stream)
        return nullptr;
    const bool is_one_string = values->joins_characters && H5Tget_size(values->type) == 1;
    const bool is_read =
        visit_strings(values, is_one_string ? print_characters : print_line, stream);
    if (fclose(stream) == 0 && is_read)
        return text;
    free(text);
    return nullptr;
}

static void append_string(void *list, size_t, const char *string, size_t length)
{
    char *text = strndup(string, length);
    json_array_append_new(list, text ? ht_json_from_text(text) : nullptr);
    free(text);
}

/* `elements` holds all the values, in the dtype that this finds. */
static bool read_elements(const struct ht_hdf5_values *values, enum ht_dtype *dtype, void *elements)
{
    if (ht_hdf5_find_dtype(values->type, dtype, nullptr))
        return false;
    const hid_t native = ht_hdf5_create_type(*dtype);
    const bool is_read = values->read(values->context, native, elements);
    ht_hdf5_close(native);
    return is_read;
}

static bool append_numbers(const struct ht_hdf5_values *values, json_t *list)
{
    enum ht_dtype dtype;
    char *elements = calloc(values->count + 1, ht_dtype_get_size(HT_F64));
    const bool is_read =
        elements && (values->count == 0 || read_elements(values, &dtype, elements));
    const bool is_boolean = ht_hdf5_is_boolean_type(values->type);
    for (size_t i = 0; is_read && i < values->count; i++) {
        const long double number = ht_element_load(dtype, elements + i * ht_dtype_get_size(dtype));
        json_array_append_new(list, is_boolean ? json_boolean(number != 0)
                                    : !ht_dtype_is_integer(dtype) && isfinite(number)
                                        ? json_real((double)number)
                                        : ht_json_from_number(number));
    }
    free(elements);
    return is_read;
}

json_t *ht_hdf5_read_json(const struct ht_hdf5_values *values)
{
    json_t *list = json_array();
    if (H5Tget_class(values->type) == H5T_STRING ? visit_strings(values, append_string, list)
                                                 : append_numbers(values, list))
        return list;
    json_decref(list);
    return nullptr;
}

bool ht_hdf5_read_numbers(const struct ht_hdf5_values *values, struct ht_number_list *numbers)
{
    uint64_t elements[HT_MAX_NODATA_VALUES] = {};
    *numbers = (struct ht_number_list){.dtype = HT_F64};
    if (values->count == 0)
        return values->type >= 0;
    const bool is_read =
        values->count <= HT_MAX_NODATA_VALUES && read_elements(values, &numbers->dtype, elements);
    numbers->is_boolean = ht_hdf5_is_boolean_type(values->type);
    numbers->count = is_read ? (int)values->count : 0;
    for (int i = 0; i < numbers->count; i++)
        numbers->values[i] = ht_element_load(
            numbers->dtype, (char *)elements + i * ht_dtype_get_size(numbers->dtype));
    return is_read;
}

static bool read_attribute(const void *attribute, hid_t memory_type, void *buffer)
{
    return H5Aread(*(const hid_t *)attribute, memory_type, buffer) >= 0;
}

/* The caller closes `*attribute` and the result's type. */
static struct ht_hdf5_values open_attribute(hid_t object, const char *name, hid_t *attribute)
{
    *attribute = H5Aopen(object, name, H5P_DEFAULT);
    const hid_t space = H5Aget_space(*attribute);
    const hssize_t count = H5Sget_simple_extent_npoints(space);
    ht_hdf5_close(space);
    return (struct ht_hdf5_values){H5Aget_type(*attribute), (size_t)ht_max(count, 0),
                                   read_attribute, attribute, false};
}

char *ht_hdf5_read_text_attribute(hid_t object, const char *name)
{
    if (!ht_hdf5_has_attribute(object, name))
        return nullptr;
    hid_t attribute;
    const struct ht_hdf5_values values = open_attribute(object, name, &attribute);
    char *text = ht_hdf5_read_text(&values);
    ht_hdf5_close(values.type);
    ht_hdf5_close(attribute);
    return text;
}

json_t *ht_hdf5_read_json_attribute(hid_t object, const char *name)
{
    hid_t attribute;
    const struct ht_hdf5_values values = open_attribute(object, name, &attribute);
    json_t *value = values.type < 0 ? nullptr : ht_hdf5_read_json(&values), *list = value;
    if (json_array_size(list) == 1)
        value = json_incref(json_array_get(list, 0));
    else if (list && values.count == 0 && H5Tget_class(values.type) == H5T_STRING)
        value = json_string("");
    if (value != list)
        json_decref(list);
    ht_hdf5_close(values.type);
    ht_hdf5_close(attribute);
    return value;
}

bool ht_hdf5_attribute_equals(hid_t object, const char *name, const char *text)
{
    char *actual = ht_hdf5_read_text_attribute(object, name);
    const bool is_equal = actual && strcasecmp(actual, text) == 0;
    free(actual);
    return is_equal;
}

bool ht_hdf5_read_numeric_attribute(hid_t object, const char *name, struct ht_number_list *numbers)
{
    *numbers = (struct ht_number_list){.dtype = HT_F64};
    const htri_t exists = H5Aexists(object, name);
    if (exists <= 0)
        return exists == 0;
    hid_t attribute;
    const struct ht_hdf5_values values = open_attribute(object, name, &attribute);
    const bool is_read = ht_hdf5_read_numbers(&values, numbers);
    ht_hdf5_close(values.type);
    ht_hdf5_close(attribute);
    return is_read;
}
