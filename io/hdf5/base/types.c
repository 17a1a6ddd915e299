#include "io/hdf5/base/types.h"

#include "io/conventions/names.h"

static_assert(HT_MAX_RANK == H5S_MAX_RANK, "every HDF5 rank must fit a layout");

/* Only the newest libhdf5 predefines this type. */
static hid_t create_half_type(void)
{
    const hid_t half = H5Tcopy(H5T_NATIVE_FLOAT);
    H5Tset_fields(half, 15, 10, 5, 0, 10);
    H5Tset_size(half, 2);
    H5Tset_ebias(half, 15);
    return half;
}

hid_t ht_hdf5_create_type(enum ht_dtype dtype)
{
    const hid_t native[HT_DTYPE_COUNT] = {
        [HT_U8] = H5T_NATIVE_UINT8,   [HT_I8] = H5T_NATIVE_INT8,    [HT_U16] = H5T_NATIVE_UINT16,
        [HT_I16] = H5T_NATIVE_INT16,  [HT_U32] = H5T_NATIVE_UINT32, [HT_I32] = H5T_NATIVE_INT32,
        [HT_U64] = H5T_NATIVE_UINT64, [HT_I64] = H5T_NATIVE_INT64,  [HT_F32] = H5T_NATIVE_FLOAT,
        [HT_F64] = H5T_NATIVE_DOUBLE};
    return dtype == HT_F16 ? create_half_type() : H5Tcopy(native[dtype]);
}

static struct ht_element_format get_element_format(hid_t stored, enum ht_dtype dtype)
{
    const hid_t native = ht_hdf5_create_type(dtype);
    const size_t bytes = ht_dtype_get_size(dtype), precision = H5Tget_precision(stored);
    const H5T_order_t order = H5Tget_order(stored);
    struct ht_element_format format = {.is_byte_swapped =
                                           bytes > 1 && order != H5Tget_order(native)};
    H5Tset_order(native, order);
    if (ht_dtype_is_integer(dtype) && precision < 8 * bytes) {
        format.offset = H5Tget_offset(stored);
        format.precision = (int)precision;
        format.needs_conversion = H5Tget_size(stored) != bytes || format.offset < 0 ||
                                  precision == 0 || format.offset + precision > 8 * bytes;
    } else {
        format.needs_conversion = order == H5T_ORDER_VAX || H5Tequal(stored, native) <= 0;
    }
    ht_hdf5_close(native);
    return format;
}

static const char *find_integer_dtype(hid_t stored, enum ht_dtype *dtype)
{
    const size_t bytes = H5Tget_size(stored);
    if (H5Tget_precision(stored) > 64)
        return "integers of more than 64 bits";
    const enum ht_dtype unsigned_dtype = bytes > 4    ? HT_U64
                                         : bytes > 2  ? HT_U32
                                         : bytes == 2 ? HT_U16
                                                      : HT_U8;
    *dtype = unsigned_dtype + (H5Tget_sign(stored) == H5T_SGN_2);
    return nullptr;
}

static enum ht_dtype find_float_dtype(hid_t stored)
{
    size_t exponent_bits = 0, mantissa_bits = 0;
    H5Tget_fields(stored, nullptr, nullptr, &exponent_bits, nullptr, &mantissa_bits);
    if (!get_element_format(stored, HT_F16).needs_conversion)
        return HT_F16;
    return exponent_bits <= 8 && mantissa_bits <= 23 ? HT_F32 : HT_F64;
}

/* h5py and MATLAB store complex numbers as pairs whose first name starts with an r. */
static bool is_complex_pair(hid_t stored)
{
    char *first = H5Tget_nmembers(stored) == 2 ? H5Tget_member_name(stored, 0) : nullptr;
    char *second = first ? H5Tget_member_name(stored, 1) : nullptr;
    const bool is_pair = second && first[0] == 'r' && second[0] == 'i';
    H5free_memory(first);
    H5free_memory(second);
    return is_pair;
}

static const char *get_class_name(hid_t stored)
{
    switch (H5Tget_class(stored)) {
    case H5T_STRING:
        return "strings";
    case H5T_COMPOUND:
        return is_complex_pair(stored) ? "complex numbers (a compound type)" : "compound records";
#if H5_VERSION_GE(2, 0, 0)
    case H5T_COMPLEX:
        return "complex numbers";
#endif
    case H5T_REFERENCE:
        return "references";
    case H5T_VLEN:
    case H5T_ARRAY:
        return "an array in each element";
    default:
        return "opaque values";
    }
}

const char *ht_hdf5_find_dtype(hid_t stored, enum ht_dtype *dtype, struct ht_element_format *format)
{
    const H5T_class_t kind = H5Tget_class(stored);
    const char *class_name = nullptr;
    if (kind == H5T_ENUM) { /* h5py stores booleans as these */
        const hid_t base = H5Tget_super(stored);
        class_name = ht_hdf5_find_dtype(base, dtype, format);
        ht_hdf5_close(base);
        return class_name;
    }
    if (kind == H5T_FLOAT)
        *dtype = find_float_dtype(stored);
    else
        class_name =
            kind == H5T_INTEGER ? find_integer_dtype(stored, dtype) : get_class_name(stored);
    if (!class_name && format)
        *format = get_element_format(stored, *dtype);
    return class_name;
}

bool ht_hdf5_is_boolean_type(hid_t type)
{
    bool is_boolean = H5Tget_class(type) == H5T_ENUM;
    for (int i = 0; is_boolean && i < H5Tget_nmembers(type); i++) {
        char *name = H5Tget_member_name(type, (unsigned)i);
        is_boolean = ht_name_matches(name, "false|true");
        H5free_memory(name);
    }
    return is_boolean;
}

/* The size in a file minus H5Tget_size, which counts a variable-length value as it is in memory.
 * In a file it is a 4-byte length, an address and a 4-byte index. */
static int64_t compute_size_difference(hid_t type, int64_t address_bytes)
{
    const H5T_class_t kind = H5Tget_class(type);
    const int64_t bytes = (int64_t)H5Tget_size(type);
    if (kind == H5T_VLEN || (kind == H5T_STRING && H5Tis_variable_str(type) > 0))
        return 8 + address_bytes - bytes;
    int64_t difference = 0;
    const int member_count = kind == H5T_COMPOUND ? H5Tget_nmembers(type) : kind == H5T_ARRAY;
    for (int i = 0; i < member_count; i++) {
        const hid_t member = kind == H5T_ARRAY ? H5Tget_super(type) : H5Tget_member_type(type, i);
        const int64_t copy_count = kind == H5T_ARRAY ? bytes / ht_max(1, H5Tget_size(member)) : 1;
        difference += copy_count * compute_size_difference(member, address_bytes);
        ht_hdf5_close(member);
    }
    return difference;
}

size_t ht_hdf5_get_address_size(hid_t object)
{
    size_t address_bytes = sizeof(haddr_t);
    const hid_t file = H5Iget_file_id(object), creation = H5Fget_create_plist(file);
    H5Pget_sizes(creation, &address_bytes, nullptr);
    ht_hdf5_close(creation);
    ht_hdf5_close(file);
    return address_bytes;
}

size_t ht_hdf5_get_stored_size(hid_t object, hid_t stored)
{
    const H5T_class_t kind = H5Tget_class(stored);
    if (kind == H5T_INTEGER || kind == H5T_FLOAT)
        return H5Tget_size(stored);
    return H5Tget_size(stored) +
           (size_t)compute_size_difference(stored, (int64_t)ht_hdf5_get_address_size(object));
}

int ht_hdf5_get_dims(hid_t dataset, int64_t dims[H5S_MAX_RANK])
{
    hsize_t lengths[H5S_MAX_RANK];
    const hid_t space = H5Dget_space(dataset);
    const int rank = space < 0 ? -1 : H5Sget_simple_extent_dims(space, lengths, nullptr);
    for (int axis = 0; axis < rank; axis++)
        dims[axis] = (int64_t)lengths[axis];
    ht_hdf5_close(space);
    return rank;
}

void ht_hdf5_convert_to_hsize(int rank, const int64_t *from, hsize_t *to)
{
    for (int axis = 0; axis < rank; axis++)
        to[axis] = (hsize_t)from[axis];
}

bool ht_hdf5_select_hyperslab(hid_t dataset, const struct ht_hyperslab *hyperslab,
                              hid_t *file_space, hid_t *memory_space)
{
    hsize_t start[H5S_MAX_RANK], count[H5S_MAX_RANK];
    *file_space = H5Dget_space(dataset);
    const int rank = H5Sget_simple_extent_ndims(*file_space);
    ht_hdf5_convert_to_hsize(rank, hyperslab->start, start);
    ht_hdf5_convert_to_hsize(rank, hyperslab->count, count);
    *memory_space = rank < 0 ? H5I_INVALID_HID : H5Screate_simple(rank, count, nullptr);
    return *memory_space >= 0 &&
           (rank == 0 ||
            H5Sselect_hyperslab(*file_space, H5S_SELECT_SET, start, nullptr, count, nullptr) >= 0);
}

bool ht_hdf5_convert_elements(enum ht_dtype from, enum ht_dtype to, void *elements, size_t count)
{
    const hid_t stored = ht_hdf5_create_type(from), target = ht_hdf5_create_type(to);
    const bool is_converted =
        H5Tconvert(stored, target, count, elements, nullptr, H5P_DEFAULT) >= 0;
    ht_hdf5_close(target);
    ht_hdf5_close(stored);
    return is_converted;
}

size_t ht_hdf5_get_chunk_size(hid_t dataset, int rank, const int64_t *origin)
{
    hsize_t offset[H5S_MAX_RANK];
    hsize_t bytes = 0; /* some versions leave it unset if no chunk exists */
    ht_hdf5_convert_to_hsize(rank, origin, offset);
    return H5Dget_chunk_storage_size(dataset, offset, &bytes) < 0 ? 0 : bytes;
}

bool ht_hdf5_read_chunk(hid_t dataset, int rank, const int64_t *origin, uint32_t *filter_mask,
                        void *buffer, size_t capacity)
{
    hsize_t offset[H5S_MAX_RANK];
    ht_hdf5_convert_to_hsize(rank, origin, offset);
#if H5_VERSION_GE(2, 0, 0)
    return H5Dread_chunk2(dataset, H5P_DEFAULT, offset, filter_mask, buffer, &capacity) >= 0;
#else
    (void)capacity;
    return H5Dread_chunk(dataset, H5P_DEFAULT, offset, filter_mask, buffer) >= 0;
#endif
}
