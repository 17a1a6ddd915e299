#include "src/api/recipe_inputs.h"

#include <dirent.h>
#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/format.h"
#include "io/util/file_set.h"
#include "io/util/path.h"
#include "src/options/table.h"

struct search {
    const struct ht_recipe_input *expected;
    const struct ht_input *output;
    struct ht_read_options options;
    struct ht_input *input;
    enum ht_fingerprint_match match; /* of `input` */
    struct ht_error error;           /* why the first candidate that exists was rejected */
};

static int check_fingerprint(struct search *search, const char *path, struct ht_error *err)
{
    struct ht_fingerprint fingerprint;
    const int status = ht_file_set_get_fingerprint(search->input->file_set, &fingerprint, err);
    if (status != HT_OK)
        return status;
    if (fingerprint.stamp == search->expected->truncated_stamp)
        fingerprint.stamp = search->expected->fingerprint.stamp;
    search->match = ht_fingerprint_compare(&search->expected->fingerprint, &fingerprint);
    if (search->match == HT_FINGERPRINT_DIFFERENT)
        return ht_fail(err, HT_FAILED,
                       "%s: its input %s has changed (in size, modification time or content) since "
                       "it was made; make it again",
                       search->output->file, path);
    return HT_OK;
}

static bool has_matches(const char *pattern)
{
    glob_t matches;
    const bool is_found =
        strpbrk(pattern, "*?[") && glob(pattern, GLOB_NOSORT, nullptr, &matches) == 0;
    if (is_found)
        globfree(&matches);
    return is_found;
}

/* The fingerprint distinguishes the input from other files of the same name. */
static bool open_candidate(struct search *search, const char *candidate)
{
    const struct ht_recipe_input *expected = search->expected;
    char resolved[PATH_MAX];
    const bool is_resolved = realpath(candidate, resolved);
    if (!is_resolved && (errno == ENOENT || errno == ENOTDIR) && !has_matches(candidate))
        return false;
    const char *path = is_resolved ? resolved : candidate;
    const struct ht_input_spec spec = {.file = path,
                                       .dataset = expected->dataset,
                                       .axis_count = expected->axis_count,
                                       .axes = expected->axis_count ? expected->axes : nullptr,
                                       .options = &search->options};
    struct ht_error error = {};
    search->input = nullptr;
    if (ht_input_open(&spec, &search->input, &error) == HT_OK &&
        check_fingerprint(search, path, &error) == HT_OK)
        return true;
    ht_record_error(&search->error, error.status, "%s", error.message);
    ht_input_close(search->input);
    return false;
}

/* Tries each suffix of the recorded path, longest first, under `length` bytes of `directory`. */
static bool search_directory(struct search *search, const char *directory, size_t length)
{
    for (const char *suffix = search->expected->file; suffix; suffix = strchr(suffix, '/')) {
        suffix += *suffix == '/';
        char path[PATH_MAX];
        const int path_length =
            snprintf(path, sizeof path, "%.*s/%s", (int)length, directory, suffix);
        if (path_length < (int)sizeof path && open_candidate(search, path))
            return true;
    }
    return false;
}

/* False for a directory that is an array store. */
static bool is_directory(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode) &&
           !ht_find_input_format(path)->identify_file(path);
}

/* Returns nullptr unless that argument is an --input-path. */
static const char *get_input_path(const struct ht_settings *settings, int argument_index)
{
    const struct ht_argument *argument = &settings->arguments[argument_index];
    return argument->option == ht_find_option("input-path") ? argument->text : nullptr;
}

static bool search_given_paths(struct search *search, const struct ht_settings *settings)
{
    for (int i = 0; i < settings->argument_count; i++) {
        const char *path = get_input_path(settings, i);
        if (path && !has_matches(path) && access(path, F_OK) != 0)
            ht_record_error(&search->error, HT_FAILED, "cannot open --input-path %s: %s", path,
                            strerror(errno));
        else if (path && (is_directory(path) ? search_directory(search, path, strlen(path))
                                             : open_candidate(search, path)))
            return true;
    }
    return false;
}

static int check_given_paths_used(const struct ht_settings *settings,
                                  const struct ht_input_set *set, const char *output_file,
                                  struct ht_error *err)
{
    for (int i = 0; i < settings->argument_count; i++) {
        const char *path = get_input_path(settings, i);
        bool is_used = !path;
        for (int j = 0; !is_used && j < set->count; j++)
            is_used = is_directory(path) || ht_is_same_file(path, set->inputs[j]->file) ||
                      strcmp(path, set->inputs[j]->file) == 0;
        if (!is_used && set->count == 0)
            return ht_fail(err, HT_USAGE, "--input-path would have no effect: %s has no inputs",
                           output_file);
        if (!is_used)
            return ht_fail(err, HT_FAILED,
                           "--input-path %s is neither an unchanged input of %s nor a directory",
                           path, output_file);
    }
    return HT_OK;
}

/* Descends from `parent`, which ends with a slash, into each entry that has the recorded hash. */
static bool search_hashed_directories(struct search *search, const char *parent, size_t depth)
{
    const json_t *hash = json_array_get(search->expected->directory_hashes, depth);
    char path[PATH_MAX];
    if (!hash)
        return snprintf(path, sizeof path, "%s%s", parent, search->expected->file) < PATH_MAX &&
               open_candidate(search, path);
    DIR *directory = opendir(parent);
    bool is_found = false;
    for (const struct dirent *entry; !is_found && directory && (entry = readdir(directory));) {
        const char *name = entry->d_name;
        is_found = ht_hash_directory_name(name, strlen(name)) == json_integer_value(hash) &&
                   snprintf(path, sizeof path, "%s%s/", parent, name) < PATH_MAX &&
                   search_hashed_directories(search, path, depth + 1);
    }
    if (directory)
        closedir(directory);
    return is_found;
}

/* Starts at the recorded path. Then tries the output's directory and each of its ancestors, which
 * finds the input after the output has moved within their common directory, and, for the absolute
 * paths of version 1, after that directory has moved. The working directory comes last. */
static bool search_default_paths(struct search *search)
{
    const char *file = search->expected->file;
    char output_path[PATH_MAX];
    if (!realpath(search->output->file, output_path))
        snprintf(output_path, sizeof output_path, "%s", search->output->files[0]);
    const int directory_length =
        *file == '/' ? 0 : (int)(strrchr(output_path, '/') + 1 - output_path);
    char recorded_path[2 * PATH_MAX];
    snprintf(recorded_path, sizeof recorded_path, "%.*s%s", directory_length, output_path, file);
    if (search->expected->directory_hashes ? search_hashed_directories(search, "/", 0)
                                           : open_candidate(search, recorded_path))
        return true;
    /* The first error is kept, so an unrelated file of that name is not reported as changed. */
    ht_record_error(&search->error, HT_FAILED,
                    "%s: its input %s is gone; give its new location with --input-path",
                    search->output->file, file);
    for (size_t length = strlen(output_path); length-- > 0;)
        if (output_path[length] == '/' && search_directory(search, output_path, length))
            return true;
    return search_directory(search, ".", 1);
}

/* The recorded encoding overrides the one that this release infers from the file. */
static int restore_encoding(const struct search *search, struct ht_value_encoding *encoding,
                            struct ht_error *err)
{
    struct ht_value_encoding recorded = search->expected->encoding;
    if (!search->expected->has_encoding)
        return HT_OK;
    if (recorded.dtype != encoding->dtype)
        return ht_fail(err, HT_FAILED, "%s: its recipe reads %s as %s, but that holds %s",
                       search->output->file, search->input->file, ht_dtype_get_name(recorded.dtype),
                       ht_dtype_get_name(encoding->dtype));
    recorded.is_widened = encoding->is_widened;
    recorded.stored_dtype = encoding->stored_dtype;
    *encoding = recorded;
    return HT_OK;
}

int ht_open_recipe_inputs(const struct ht_parsed_recipe *recipe, const struct ht_input *output,
                          const struct ht_settings *settings, struct ht_input_set *set,
                          const char **uncertain_file, struct ht_error *err)
{
    int status = HT_OK;
    for (int i = 0; status == HT_OK && i < recipe->input_count; i++) {
        struct search search = {
            .expected = &recipe->inputs[i], .output = output, .options = recipe->settings.read};
        if (search.expected->name)
            search.options = (struct ht_read_options){};
        search.options.keeps_stored_values = recipe->settings.graph.source_kind == HT_SOURCE_COPY;
        search.options.convention = search.expected->convention;
        search.options.memory_bytes = settings->run.memory_bytes;
        if (!search_given_paths(&search, settings) && !search_default_paths(&search))
            return ht_fail(err, search.error.status, "%s", search.error.message);
        if (ht_input_set_append(set, search.input, search.expected->name, err) != HT_OK)
            return ht_get_status(err);
        if (search.match == HT_FINGERPRINT_UNCERTAIN)
            *uncertain_file = search.input->file;
        status = restore_encoding(&search, &set->encodings[i], err);
    }
    return status == HT_OK ? check_given_paths_used(settings, set, output->file, err) : status;
}
