#include "io/tiff/library.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/util/file.h"

bool ht_tiff_identify_file(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return false;
    struct ht_file file = {.fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
    char magic[4] = {};
    ht_file_read(&file, 0, magic, sizeof magic);
    ht_file_close_unchecked(&file);
    return memcmp(magic, "II*\0", 4) == 0 || memcmp(magic, "II+\0", 4) == 0 ||
           memcmp(magic, "MM\0*", 4) == 0 || memcmp(magic, "MM\0+", 4) == 0;
}

static int record_error(TIFF *, void *user, const char *, const char *format, va_list arguments)
{
    struct ht_tiff_handle *handle = user;
    if (!*handle->message)
        vsnprintf(handle->message, sizeof handle->message, format, arguments);
    return 1;
}

/* After these warnings libtiff continues without a tag or with invented samples. */
static int record_warning(TIFF *, void *user, const char *, const char *format, va_list arguments)
{
    static const char *const symptoms[] = {
        "IO error",    "count for \"Strip", "count for \"Tile",     "Corrupt JPEG",
        "Premature E", "Premature end",     "Line length mismatch", "Improper JPEG strip"};
    struct ht_tiff_handle *handle = user;
    char text[sizeof handle->message];
    if (*handle->message || strncmp(format, "Unknown field", 13) == 0)
        return 1;
    vsnprintf(text, sizeof text, format, arguments);
    for (int i = 0; i < HT_COUNT(symptoms); i++)
        if (strstr(text, symptoms[i]))
            snprintf(handle->message, sizeof handle->message, "%.*s", (int)strcspn(text, ";"),
                     text);
    return 1;
}

int ht_tiff_report_error(const struct ht_tiff_handle *handle, const char *cause,
                         struct ht_error *err)
{
    return ht_fail(err, HT_FAILED, "%s is truncated or corrupt: %s", handle->path,
                   *handle->message ? handle->message : cause);
}

bool ht_tiff_read_bytes(struct ht_tiff_handle *handle, int64_t offset, void *data, int64_t bytes)
{
    const struct ht_file file = {.fd = handle->fd};
    struct ht_interval *buffered = &handle->buffered;
    if (offset < 0 || bytes < 0 || offset > handle->file_bytes - bytes)
        return false;
    if (bytes > (int64_t)sizeof handle->buffer)
        return ht_file_read(&file, offset, data, (size_t)bytes) == bytes;
    if (offset < buffered->start || offset + bytes > ht_interval_get_end(*buffered))
        *buffered = (struct ht_interval){
            offset, ht_file_read(
                        &file, offset, handle->buffer,
                        ht_min_size(sizeof handle->buffer, (size_t)(handle->file_bytes - offset)))};
    if (offset + bytes > ht_interval_get_end(*buffered))
        return false;
    memcpy(data, handle->buffer + (offset - buffered->start), (size_t)bytes);
    return true;
}

static tmsize_t read_file(thandle_t user, void *data, tmsize_t bytes)
{
    struct ht_tiff_handle *handle = user;
    bytes = handle->position < 0 ? 0 : ht_min(bytes, handle->file_bytes - handle->position);
    if (bytes <= 0 || !ht_tiff_read_bytes(handle, handle->position, data, bytes))
        return 0;
    handle->position += bytes;
    return bytes;
}

static tmsize_t reject_write(thandle_t, void *, tmsize_t)
{
    return -1;
}

static toff_t get_file_size(thandle_t user)
{
    return (toff_t)((struct ht_tiff_handle *)user)->file_bytes;
}

static toff_t seek_file(thandle_t user, toff_t offset, int origin)
{
    struct ht_tiff_handle *handle = user;
    offset += origin == SEEK_CUR   ? (toff_t)handle->position
              : origin == SEEK_END ? get_file_size(user)
                                   : 0;
    handle->position = (int64_t)offset;
    return offset;
}

static int close_file(thandle_t user)
{
    return close(((struct ht_tiff_handle *)user)->fd);
}

int ht_tiff_handle_open(struct ht_tiff_handle *handle, const char *path, struct ht_error *err)
{
    *handle = (struct ht_tiff_handle){.path = path};
    const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return ht_fail(err, HT_FAILED, "cannot open %s: %s", path, strerror(errno));
    struct stat status = {};
    fstat(fd, &status);
    handle->fd = fd;
    handle->file_bytes = status.st_size;
    TIFFOpenOptions *options = TIFFOpenOptionsAlloc();
    if (options) {
        TIFFOpenOptionsSetErrorHandlerExtR(options, record_error, handle);
        TIFFOpenOptionsSetWarningHandlerExtR(options, record_warning, handle);
        /* No mapping, which a truncation would turn into SIGBUS; strips as they are stored; no
         * directory yet; and chunk offsets on demand. */
        handle->tiff = TIFFClientOpenExt(path, "rmchO", handle, read_file, reject_write, seek_file,
                                         close_file, get_file_size, nullptr, nullptr, options);
    }
    TIFFOpenOptionsFree(options);
    if (handle->tiff)
        return HT_OK;
    close(fd);
    return ht_fail(err, HT_FAILED, "%s is not a TIFF file: %s", path, handle->message);
}

void ht_tiff_handle_close(struct ht_tiff_handle *handle)
{
    if (handle->tiff)
        TIFFClose(handle->tiff);
    handle->tiff = nullptr;
}

int ht_tiff_read_directory(struct ht_tiff_handle *handle, int64_t offset, struct ht_error *err)
{
    /* libtiff also reports as errors the invalid values of optional tags, which it then skips. */
    if (!TIFFSetSubDirectory(handle->tiff, (uint64_t)offset) || strstr(handle->message, "IO error"))
        return ht_tiff_report_error(handle, "a directory cannot be read", err);
    *handle->message = '\0';
    return HT_OK;
}

/* Returns -1 past the end of the file. */
static int64_t read_integer(struct ht_tiff_handle *handle, int64_t offset, int bytes)
{

    uint8_t data[8];
    uint64_t value = 0;
    if (!ht_tiff_read_bytes(handle, offset, data, bytes))
        return -1;
    for (int i = 0; i < bytes; i++)
        value = value << 8 | data[TIFFIsBigEndian(handle->tiff) ? i : bytes - 1 - i];
    return value <= (uint64_t)handle->file_bytes ? (int64_t)value : -1;
}

/* libtiff's own traversal parses every directory, on one thread and in quadratic time. */
int ht_tiff_list_directories(struct ht_tiff_handle *handle, int64_t **offsets, int64_t *count,
                             struct ht_error *err)
{
    const bool is_big = TIFFIsBigTIFF(handle->tiff);
    const int pointer_bytes = is_big ? 8 : 4, count_bytes = is_big ? 8 : 2;
    int64_t offset = read_integer(handle, pointer_bytes, pointer_bytes);
    *offsets = nullptr;
    for (*count = 0; offset > 0; ++*count) {
        /* Floyd's test for a cycle. */
        if (*count > 0 && (*offsets)[*count / 2] == offset)
            return ht_tiff_report_error(handle, "its directories form a cycle", err);
        if ((*count & (*count - 1)) == 0) {
            int64_t *grown = reallocarray(*offsets, 2 * (size_t)*count + 1, sizeof offset);
            if (!grown)
                return ht_fail_out_of_memory(err);
            *offsets = grown;
        }
        (*offsets)[*count] = offset;
        const int64_t entry_count = read_integer(handle, offset, count_bytes);
        offset = entry_count < 0
                     ? -1
                     : read_integer(handle, offset + count_bytes + entry_count * (is_big ? 20 : 12),
                                    pointer_bytes);
    }
    if (offset == 0 && *count > 0)
        return HT_OK;
    return ht_tiff_report_error(
        handle, offset ? "a directory lies past the end of the file" : "it has no image", err);
}

/* Returns the count of a tag that libtiff passes with one, or else 0. */
static uint32_t get_values(const struct ht_tiff_handle *handle, const TIFFField *field, void **data)
{
    uint32_t count = 0;
    uint16_t short_count = 0;
    if (!field || !TIFFFieldPassCount(field))
        return 0;
    if (TIFFFieldSetGetCountSize(field) == sizeof count)
        return TIFFGetField(handle->tiff, TIFFFieldTag(field), &count, data) && *data ? count : 0;
    return TIFFGetField(handle->tiff, TIFFFieldTag(field), &short_count, data) && *data
               ? short_count
               : 0;
}

uint32_t ht_tiff_count_values(const struct ht_tiff_handle *handle, uint32_t tag)
{
    void *data;
    return get_values(handle, TIFFFindField(handle->tiff, tag, TIFF_ANY), &data);
}

const char *ht_tiff_get_text(const struct ht_tiff_handle *handle, uint32_t tag)
{
    const TIFFField *field = TIFFFindField(handle->tiff, tag, TIFF_ASCII);
    void *text = nullptr;
    if (field && !TIFFFieldPassCount(field))
        return TIFFGetField(handle->tiff, tag, &text) ? text : nullptr;
    const uint32_t count = get_values(handle, field, &text);
    return count && memchr(text, '\0', count) ? text : nullptr;
}

json_t *ht_tiff_get_numbers(const struct ht_tiff_handle *handle, uint32_t tag)
{
    const TIFFField *field = TIFFFindField(handle->tiff, tag, TIFF_ANY);
    void *data;
    const uint32_t count = get_values(handle, field, &data);
    const TIFFDataType type = count ? TIFFFieldDataType(field) : TIFF_NOTYPE;
    if (type != TIFF_SHORT && type != TIFF_LONG && type != TIFF_FLOAT && type != TIFF_DOUBLE)
        return nullptr;
    json_t *numbers = json_array();
    for (uint32_t i = 0; i < count; i++) {
        json_t *number = type == TIFF_SHORT   ? json_integer(((const uint16_t *)data)[i])
                         : type == TIFF_LONG  ? json_integer(((const uint32_t *)data)[i])
                         : type == TIFF_FLOAT ? json_real(((const float *)data)[i])
                                              : json_real(((const double *)data)[i]);
        json_array_append_new(numbers, number ? number : json_real(0));
    }
    return numbers;
}
