#include "tests/c/support/hdf5_fixture.h"

#include <ftw.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#include "io/hdf5/base/filters.h"
#include "tests/c/support/rng.h"

enum { FILL_BYTE = 0x3c, LZ4_FILTER_ID = 32004, ZSTD_FILTER_ID = 32015 };

static size_t get_total_bytes(const struct hdf5_fixture *fixture)
{
    size_t bytes = ht_dtype_get_size(fixture->dtype);
    for (int axis = 0; axis < fixture->rank; axis++)
        bytes *= fixture->dims[axis];
    return bytes;
}

static void set_filters(hid_t creation, unsigned filters, enum ht_dtype type)
{
    ht_hdf5_register_filter(HT_CODEC_ZSTD);
    ht_hdf5_register_filter(HT_CODEC_LZ4);
    if (filters & FIXTURE_NBIT)
        H5Pset_nbit(creation);
    if (filters & FIXTURE_SCALE_OFFSET && ht_dtype_is_integer(type))
        H5Pset_scaleoffset(creation, H5Z_SO_INT, H5Z_SO_INT_MINBITS_DEFAULT);
    else if (filters & FIXTURE_SCALE_OFFSET && type != HT_F16)
        H5Pset_scaleoffset(creation, H5Z_SO_FLOAT_DSCALE, 3);
    if (filters & FIXTURE_SZIP)
        H5Pset_szip(creation, type % 2 ? H5_SZIP_NN_OPTION_MASK : H5_SZIP_EC_OPTION_MASK, 8);
    if (filters & FIXTURE_CHECKSUM_FIRST)
        H5Pset_fletcher32(creation);
    if (filters & FIXTURE_SHUFFLE)
        H5Pset_shuffle(creation);
    if (filters & FIXTURE_GZIP)
        H5Pset_deflate(creation, 1);
    if (filters & FIXTURE_ZSTD)
        H5Pset_filter(creation, ZSTD_FILTER_ID, H5Z_FLAG_OPTIONAL, 0, nullptr);
    if (filters & FIXTURE_LZ4)
        H5Pset_filter(creation, LZ4_FILTER_ID, H5Z_FLAG_OPTIONAL, 0, nullptr);
    if (filters & FIXTURE_CHECKSUM_LAST)
        H5Pset_fletcher32(creation);
}

static hid_t create_properties(const struct hdf5_fixture *fixture, hid_t type)
{
    const hid_t creation = H5Pcreate(H5P_DATASET_CREATE);
    uint64_t fill;
    memset(&fill, FILL_BYTE, sizeof fill);
    if (fixture->chunk_dims[0]) {
        H5Pset_chunk(creation, fixture->rank, fixture->chunk_dims);
        set_filters(creation, fixture->filters, fixture->dtype);
        if (fixture->has_unfiltered_edge_chunks)
            H5Pset_chunk_opts(creation, H5D_CHUNK_DONT_FILTER_PARTIAL_CHUNKS);
    }
    if (fixture->has_fill)
        H5Pset_fill_value(creation, type, &fill);
    if (fixture->allocates_early)
        H5Pset_alloc_time(creation, H5D_ALLOC_TIME_EARLY);
    if (fixture->never_fills)
        H5Pset_fill_time(creation, H5D_FILL_TIME_NEVER);
    return creation;
}

static hid_t create_file(const char *path, const struct hdf5_fixture *fixture)
{
    const hid_t creation = H5Pcreate(H5P_FILE_CREATE), access = H5Pcreate(H5P_FILE_ACCESS);
    if (fixture->has_user_block)
        H5Pset_userblock(creation, 1024);
    if (fixture->btree_k)
        H5Pset_istore_k(creation, fixture->btree_k);
    if (fixture->has_latest_format)
        H5Pset_libver_bounds(access, H5F_LIBVER_LATEST, H5F_LIBVER_LATEST);
    const hid_t file = H5Fcreate(path, H5F_ACC_TRUNC, creation, access);
    ht_hdf5_close(access);
    ht_hdf5_close(creation);
    return file;
}

static void write_elements(hid_t dataset, hid_t type, const struct hdf5_fixture *fixture,
                           uint64_t seed)
{
    const size_t bytes = get_total_bytes(fixture);
    struct rng rng = {seed};
    uint8_t *elements = malloc(bytes);
    /* With scale-offset, libhdf5 corrupts a chunk that starts with NaN, and 1.14.6 cannot read one
     * that needs the full width. */
    const bool is_scaled = fixture->filters & FIXTURE_SCALE_OFFSET;
    for (size_t i = 0; i < bytes; i++)
        elements[i] =
            (uint8_t)(i / 5000 % 2 ? i / 7 : rng_generate_bits(&rng)) & (is_scaled ? 0x3f : 0xff);
    struct ht_hyperslab written = {};
    for (int axis = 0; axis < fixture->rank; axis++)
        written.count[axis] = (int64_t)(fixture->dims[axis] - fixture->unwritten_counts[axis]);
    hid_t file_space, memory_space;
    assert_true(ht_hdf5_select_hyperslab(dataset, &written, &file_space, &memory_space));
    if (H5Sget_select_npoints(file_space) > 0)
        assert_true(H5Dwrite(dataset, type, memory_space, file_space, H5P_DEFAULT, elements) >= 0);
    ht_hdf5_close(memory_space);
    ht_hdf5_close(file_space);
    free(elements);
}

void fixture_write_file(const char *path, const struct hdf5_fixture *fixture, uint64_t seed)
{
    hsize_t max_dims[4];
    for (int axis = 0; axis < fixture->rank; axis++)
        max_dims[axis] = fixture->unlimited_axes >> axis & 1 ? H5S_UNLIMITED : fixture->dims[axis];
    ht_hdf5_lock();
    const hid_t file = create_file(path, fixture), type = ht_hdf5_create_type(fixture->dtype);
    if (fixture->is_big_endian)
        H5Tset_order(type, H5T_ORDER_BE);
    const hid_t space = H5Screate_simple(fixture->rank, fixture->dims, max_dims);
    const hid_t creation = create_properties(fixture, type);
    const hid_t dataset = H5Dcreate2(file, "data", type, space, H5P_DEFAULT, creation, H5P_DEFAULT);
    if (dataset < 0)
        fail_msg("%s", ht_hdf5_get_error_message());
    write_elements(dataset, type, fixture, seed);
    const hid_t ids[] = {dataset, creation, space, type, file};
    for (int i = 0; i < HT_COUNT(ids); i++)
        assert_true(ht_hdf5_close(ids[i]));
    ht_hdf5_unlock();
}

char *fixture_load_elements(const char *path, const struct hdf5_fixture *fixture)
{
    char *elements = malloc(get_total_bytes(fixture));
    memset(elements, fixture->has_fill ? FILL_BYTE : 0, get_total_bytes(fixture));
    ht_hdf5_lock();
    const hid_t file = H5Fopen(path, H5F_ACC_RDONLY, H5P_DEFAULT);
    const hid_t dataset = H5Dopen2(file, "data", H5P_DEFAULT),
                type = ht_hdf5_create_type(fixture->dtype);
    assert_true(H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, elements) >= 0);
    ht_hdf5_close(type);
    ht_hdf5_close(dataset);
    ht_hdf5_close(file);
    ht_hdf5_unlock();
    return elements;
}

struct ht_input *fixture_open_input(const char *path, const int *axes)
{
    struct ht_error error = {};
    struct ht_input *input;
    if (ht_input_open(&(struct ht_input_spec){.file = path, .axes = axes}, &input, &error) != HT_OK)
        fail_msg("%s", error.message);
    return input;
}

int fixture_enter_directory(void **state)
{
    char *directory;
    const char *temporary = getenv("TMPDIR");
    if (asprintf(&directory, "%s/halotile-XXXXXX", temporary ? temporary : "/tmp") < 0)
        return -1;
    *state = directory;
    return mkdtemp(directory) ? chdir(directory) : -1;
}

static int remove_entry(const char *path, const struct stat *, int, struct FTW *)
{
    return remove(path);
}

int fixture_remove_directory(void **state)
{
    const int status = nftw(*state, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    free(*state);
    return status;
}
