#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/util/path.h"
#include "src/api/report.h"

static const size_t dump_flags = JSON_INDENT(1);

char *ht_report_serialize(const json_t *report)
{
    return report ? json_dumps(report, dump_flags) : nullptr;
}

static bool holds_other_data(const char *file)
{
    struct stat info;
    if (stat(file, &info) != 0)
        return false;
    if (!S_ISREG(info.st_mode) || info.st_size == 0)
        return S_ISDIR(info.st_mode);
    FILE *stream = fopen(file, "re");
    char next; /* a file of weights can start with a brace too */
    const bool is_json =
        stream && fscanf(stream, "{ %c", &next) == 1 && (next == '"' || next == '}');
    if (stream)
        fclose(stream);
    return !is_json;
}

int ht_report_check_file(const char *file, struct ht_error *err)
{
    if (!file)
        return HT_OK;
    if (ht_check_not_store_member(file, err) != HT_OK)
        return HT_FAILED;
    if (holds_other_data(file))
        return ht_fail(err, HT_FAILED,
                       "%s exists and is not a report or trace; choose another name", file);
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", file);
    if (access(file, W_OK) != 0 && (errno != ENOENT || access(dirname(path), W_OK) != 0))
        return ht_fail(err, HT_FAILED, "cannot write %s: %s", file, strerror(errno));
    return HT_OK;
}

int ht_report_check_distinct_paths(const char *file, const char *output, struct ht_error *err)
{
    if (file && output && ht_is_same_path(file, output))
        return ht_fail(err, HT_FAILED, "%s is named for two outputs; choose another name", file);
    return HT_OK;
}

int ht_report_save(const char *file, const json_t *report, struct ht_error *err)
{
    const int status = ht_report_check_file(file, err);
    if (status == HT_OK && json_dump_file(report, file, dump_flags) != 0)
        return ht_fail(err, HT_FAILED, "cannot write %s: %s", file, strerror(errno));
    return status;
}
