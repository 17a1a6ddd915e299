/* From the name of an array to a file that halotile can open. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/format.h"

static bool is_url(const char *name)
{
    const size_t scheme_length = strspn(name, "abcdefghijklmnopqrstuvwxyzHTPSF0123456789+");
    return (scheme_length > 1 && strncmp(name + scheme_length, "://", 3) == 0) ||
           strncmp(name, "/vsi", 4) == 0;
}

/* A directory counts only if it is an array store. */
static bool is_file(const char *name, size_t length)
{
    struct stat status;
    char *path = strndup(name, length);
    const bool found =
        path && stat(path, &status) == 0 &&
        (!S_ISDIR(status.st_mode) || ht_find_input_format(path)->identify_file(path));
    free(path);
    return found;
}

/* Names may contain colons, so the prefix that is an existing file takes precedence over the
 * first ":/". */
static size_t get_file_name_length(const char *name)
{
    if (is_file(name, strlen(name)))
        return strlen(name);
    for (const char *colon = strchr(name, ':'); colon; colon = strchr(colon + 1, ':'))
        if (colon[1] == '/' && is_file(name, (size_t)(colon - name)))
            return (size_t)(colon - name);
    const char *separator = strstr(name, ":/");
    return separator ? (size_t)(separator - name) : strlen(name);
}

/* The colon of a name such as "out.h5:data", which would otherwise name a file; or nullptr. */
static const char *find_colon_without_slash(const char *name)
{
    static const char *const extensions[] = {
        ".h5:", ".hdf5:", ".nc:", ".nc4:", ".nxs:", ".mat:", ".zarr:"};
    for (int i = 0; i < HT_COUNT(extensions); i++) {
        const char *extension = strstr(name, extensions[i]);
        if (extension && !is_file(name, strlen(name)))
            return strchr(extension, ':');
    }
    return nullptr;
}

int ht_split_input_name(const char *name, char **file, char **dataset, struct ht_error *err)
{
    const size_t length = get_file_name_length(name);
    *file = *dataset = nullptr;
    if (!is_file(name, length) && is_url(name))
        return ht_fail(err, HT_USAGE,
                       "%s is a URL, and halotile uses only file systems; copy the data with `curl "
                       "-O`, `aws s3 sync` or `rclone copy`, or mount it",
                       name);
    if (length == 0)
        return ht_fail(err, HT_USAGE, "\"%s\" names no file; write FILE or FILE:/dataset", name);
    const char *colon = name[length] ? nullptr : find_colon_without_slash(name);
    if (colon)
        return ht_fail(err, HT_USAGE, "%s: a dataset's path starts with a slash; write %.*s:/%s",
                       name, (int)(colon - name), name, colon[1] ? colon + 1 : "PATH");
    size_t file_length = length; /* without the slash that a shell appends to a directory */
    while (file_length > 1 && name[file_length - 1] == '/' &&
           (is_file(name, length) || strcasestr(name, ".zarr/")))
        file_length--;
    *file = strndup(name, file_length);
    *dataset = *file && name[length] ? strdup(name + length + 1) : nullptr;
    if (*file && (!name[length] || *dataset))
        return HT_OK;
    free(*file);
    *file = nullptr;
    return ht_fail_out_of_memory(err);
}

#define SIGNATURE(text) text, sizeof(text) - 1

static const struct {
    const char *signature;
    size_t length;
    const char *name, *command;
} foreign_formats[] = {
    {SIGNATURE("SIMPLE  ="), "a FITS", "gdal_translate IN.fits OUT.tif"},
    {SIGNATURE("CDF\1"), "a netCDF-3", "nccopy -k nc4 IN.nc OUT.nc"},
    {SIGNATURE("CDF\2"), "a netCDF-3", "nccopy -k nc4 IN.nc OUT.nc"},
    {SIGNATURE("CDF\5"), "a netCDF-3 (CDF-5)", "nccopy -k nc4 IN.nc OUT.nc"},
    {SIGNATURE("\16\3\23\1"), "an HDF4", "h4toh5 IN.hdf OUT.h5"},
    {SIGNATURE("GRIB"), "a GRIB", "cdo -f nc4 copy IN.grib OUT.nc"},
    {SIGNATURE("MATLAB 5.0"), "a MATLAB 5", "save -v7.3"},
    {SIGNATURE("\x93NUMPY"), "a NumPy", "h5py.File('OUT.h5', 'w')['data'] = numpy.load('IN.npy')"},
    {SIGNATURE("\x89PNG"), "a PNG", "gdal_translate IN.png OUT.tif"},
    {SIGNATURE("\xff\xd8\xff"), "a JPEG", "gdal_translate IN.jpg OUT.tif"},
    {SIGNATURE("PK\3\4"), "a ZIP", "unzip IN.zip"},
    {SIGNATURE("\x1f\x8b"), "a gzip", "gunzip IN.gz"},
};

/* A GRIB message may follow the header of a WMO bulletin. */
static bool has_grib_message(const char *header, size_t size)
{
    const char *start = memmem(header, size, "GRIB", 4);
    return start && start + 8 <= header + size && (start[7] == 1 || start[7] == 2);
}

int ht_reject_foreign_file(const char *path, struct ht_error *err)
{
    char header[256];
    const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    const size_t size = (size_t)ht_max(fd < 0 ? 0 : pread(fd, header, sizeof header, 0), 0);
    if (fd >= 0)
        close(fd);
    for (int i = 0; i < HT_COUNT(foreign_formats); i++) {
        const char *signature = foreign_formats[i].signature;
        const size_t length = foreign_formats[i].length;
        if (strcmp(signature, "GRIB") == 0
                ? has_grib_message(header, size)
                : size >= length && memcmp(header, signature, length) == 0)
            return ht_fail(err, HT_FAILED,
                           "%s is %s file, which halotile does not read; convert it with `%s`",
                           path, foreign_formats[i].name, foreign_formats[i].command);
    }
    return ht_fail(err, HT_FAILED, "%s is not an HDF5 file, a TIFF file or a Zarr store", path);
}
