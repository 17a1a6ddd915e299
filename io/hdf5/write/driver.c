#include "io/hdf5/write/driver.h"

#include <stdlib.h>
#include <string.h>

struct handle {
    H5FD_t base; /* libhdf5 requires this to be the first member */
    struct ht_payload_driver *driver;
};

static struct ht_payload_driver *get_driver(const H5FD_t *file)
{
    return ((const struct handle *)file)->driver;
}

static H5FD_t *open_file(const char *, unsigned, hid_t access, haddr_t)
{
    const struct handle *prototype = H5Pget_driver_info(access);
    struct handle *handle = prototype ? malloc(sizeof *handle) : nullptr;
    if (handle)
        *handle = *prototype;
    return (H5FD_t *)handle;
}

static herr_t close_file(H5FD_t *file)
{
    free(file);
    return 0;
}

static haddr_t allocate_space(H5FD_t *file, H5FD_mem_t type, hid_t, hsize_t bytes)
{
    struct ht_payload_driver *driver = get_driver(file);
    if (type == H5FD_MEM_DRAW && bytes == (hsize_t)driver->next_allocation.count) {
        driver->next_allocation.count = 0;
        return (haddr_t)driver->next_allocation.start;
    }
    const int64_t payload_end = ht_interval_get_end(driver->payloads);
    const int64_t address = driver->allocated_end ? ht_max(driver->allocated_end, payload_end) : 0;
    driver->allocated_end = address + (int64_t)bytes;
    return (haddr_t)address;
}

static haddr_t get_end(const H5FD_t *file, H5FD_mem_t)
{
    return (haddr_t)get_driver(file)->allocated_end;
}

static herr_t set_end(H5FD_t *file, H5FD_mem_t, haddr_t end)
{
    get_driver(file)->allocated_end = (int64_t)end;
    return 0;
}

static herr_t read_bytes(H5FD_t *file, H5FD_mem_t, hid_t, haddr_t address, size_t bytes, void *data)
{
    const struct ht_payload_driver *driver = get_driver(file);
    memset(data, 0, bytes);
    if (ht_file_read(driver->file, (int64_t)address, data, bytes) >= 0)
        return 0;
    ht_file_report_errno(driver->file->label, "read", driver->err);
    return -1;
}

static herr_t write_bytes(H5FD_t *file, H5FD_mem_t type, hid_t, haddr_t address, size_t bytes,
                          const void *data)
{
    const struct ht_payload_driver *driver = get_driver(file);
    /* If libhdf5 ignored `next_allocation`, `data` is a placeholder that must not be read. */
    const bool is_placeholder = driver->next_allocation.count && type == H5FD_MEM_DRAW;
    if (!is_placeholder && ((int64_t)address < driver->payloads.start ||
                            (int64_t)address >= ht_interval_get_end(driver->payloads)))
        ht_file_write(driver->file, (int64_t)address, data, bytes, driver->err);
    return 0;
}

/* It declares no features, so libhdf5 neither pools allocations nor merges writes. */
static const H5FD_class_t driver_class = {
#ifdef H5FD_CLASS_VERSION
    .version = H5FD_CLASS_VERSION,
    .value = 511, /* from the range that is free for private use */
#endif
    .name = "halotile",
    .maxaddr = INT64_MAX,
    .fc_degree = H5F_CLOSE_STRONG,
    .fapl_size = sizeof(struct handle),
    .open = open_file,
    .close = close_file,
    .alloc = allocate_space,
    .get_eoa = get_end,
    .set_eoa = set_end,
    .get_eof = get_end,
    .read = read_bytes,
    .write = write_bytes,
    .fl_map = H5FD_FLMAP_DICHOTOMY};

/* Large attributes need the 1.8 file format, and virtual datasets the 1.10 format. */
hid_t ht_payload_driver_create_file(struct ht_payload_driver *driver, hid_t creation)
{
    const struct handle prototype = {.driver = driver};
    const hid_t access = H5Pcreate(H5P_FILE_ACCESS);
    hid_t file = H5I_INVALID_HID;
    driver->id = H5FDregister(&driver_class);
    if (H5Pset_driver(access, driver->id, &prototype) >= 0 &&
        H5Pset_libver_bounds(access, H5F_LIBVER_V18, H5F_LIBVER_V110) >= 0)
        file = H5Fcreate(driver->file->label, H5F_ACC_TRUNC, creation, access);
    ht_hdf5_close(access);
    return file;
}

bool ht_payload_driver_close_file(struct ht_payload_driver *driver, hid_t file)
{
    const bool is_closed = ht_hdf5_close(file);
    if (driver->id >= 0)
        H5FDunregister(driver->id);
    return is_closed;
}
