#include "io/zarr/json.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "io/util/file.h"

/* Parsed JSON takes about ten times the memory of its text. */
enum { MAX_JSON_BYTES = 64 << 20 };

static const char digits[] = "0123456789";

/* Returns the length of the string, the run of bare characters or the one character at `text`. */
static size_t measure_token(const char *text, size_t available)
{
    size_t length = 1;
    if (*text == '"') {
        while (length < available && text[length] != '"')
            length += text[length] == '\\' ? 2 : 1;
        return length < available ? length + 1 : available;
    }
    static const char separators[] = "\"{}[],: \t\r\n";
    while (!strchr(separators, *text) && length < available && !strchr(separators, text[length]))
        length++;
    return length;
}

static bool needs_quotes(const char *text, size_t length)
{
    char token[64];
    if (length >= sizeof token || *text == '"')
        return false;
    *(char *)mempcpy(token, text, length) = '\0';
    const char *magnitude = token + (*token == '-');
    if (strcmp(magnitude, "NaN") == 0 || strcmp(magnitude, "Infinity") == 0)
        return true;
    errno = 0;
    return !magnitude[strspn(magnitude, digits)] && strtoll(token, nullptr, 10) && errno == ERANGE;
}

json_t *ht_zarr_parse_json(const char *text, size_t length, json_error_t *error)
{
    char *quoted = malloc(2 * length + 1), *end = quoted; /* a quoted token has 3 bytes or more */
    *error = (json_error_t){.text = "out of memory"};
    if (!quoted)
        return nullptr;
    for (size_t offset = 0, token_length; offset < length; offset += token_length) {
        token_length = measure_token(text + offset, length - offset);
        const size_t quote_length = needs_quotes(text + offset, token_length);
        end = mempcpy(end, "\"", quote_length);
        end = mempcpy(mempcpy(end, text + offset, token_length), "\"", quote_length);
    }
    json_t *document = json_loadb(quoted, (size_t)(end - quoted), JSON_ALLOW_NUL, error);
    free(quoted);
    return document;
}

static json_t *read_document(const struct ht_file *file, int64_t bytes, struct ht_error *err)
{
    char *text = malloc((size_t)bytes + 1);
    const int64_t length = text ? ht_file_read(file, 0, text, (size_t)bytes) : -1;
    json_error_t error;
    json_t *document = length < 0 ? nullptr : ht_zarr_parse_json(text, (size_t)length, &error);
    if (length < 0)
        ht_record_error(err, HT_FAILED, "cannot read %s: %s", file->label, strerror(errno));
    else if (!document)
        ht_record_error(err, HT_FAILED,
                        "%s is not valid JSON: it is damaged or truncated at line %d", file->label,
                        error.line);
    else if (!json_is_object(document))
        ht_record_error(err, HT_FAILED, "%s is not a JSON object", file->label);
    free(text);
    if (json_is_object(document))
        return document;
    json_decref(document);
    return nullptr;
}

json_t *ht_zarr_load_json(const char *directory, const char *name, struct ht_error *err)
{
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/%s", directory, name) >= PATH_MAX)
        return nullptr;
    struct ht_file file = {open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK), path};
    struct stat status;
    json_t *document = nullptr;
    if (file.fd < 0 || fstat(file.fd, &status) != 0) {
        if (errno != ENOENT && errno != ENOTDIR && errno != ENAMETOOLONG)
            ht_record_error(err, HT_FAILED, "cannot open %s: %s", path, strerror(errno));
    } else if (status.st_size > MAX_JSON_BYTES) {
        ht_record_error(err, HT_FAILED, "%s exceeds the limit of 64 MiB of metadata", path);
    } else {
        document = read_document(&file, status.st_size, err);
    }
    ht_file_close_unchecked(&file);
    return document;
}

/* Within a string the quotes of `key` would be escaped, so every match is a member. */
static void unquote_large_integers(char *text, const char *key)
{
    for (char *match = text; (match = strstr(match, key));) {
        match += strlen(key);
        const size_t length = strspn(match, digits);
        if (length >= 19 && match[length] == '"')
            match[-1] = match[length] = ' ';
    }
}

/* zarr-python needs the nodes of one group to be adjacent in consolidated metadata. */
char *ht_zarr_format_json(const json_t *document)
{
    char *text = json_dumps(document, JSON_INDENT(2) | JSON_SORT_KEYS);
    if (text) {
        unquote_large_integers(text, "\"fill_value\": \"");
        unquote_large_integers(text, "\"_FillValue\": \"");
    }
    return text;
}
