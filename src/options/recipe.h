/* The recipe that an output stores, as JSON:
 *
 *     {"version": 2, "command": "filter",
 *      "inputs": [{"file": "../raw/in.h5", "dataset": "/data", "stamp": "9f3c...", ...,
 *                  "reading": {"convention": "odim", "axes": [0, 1], "type": "uint8",
 *                              "packing": [0.5, -32], "nodata": [255, 0], "has_fill": true}}],
 *      "steps": [{"name": "gaussian", "value": "2"}, {"name": "taps-x", "weights": [[1, 2]]}],
 *      "options": {"edge": "wrap", "correlate": null}, "fallback_fill": 65535}
 *
 * "file" is relative to the output's directory. If the two share only "/", that would reveal the
 * absolute path, so "file" is the base name, and "directory_hashes" lists the
 * ht_hash_directory_name of each directory above it. An input of
 * --input has its "name", and a stack has its pattern as "file". A name that is not UTF-8 is a list
 * of its bytes. Steps and options are the arguments that determine the output's values, as they
 * were given. Version 1 has absolute paths, and no "reading" or "fallback_fill". */
#ifndef HT_SRC_OPTIONS_RECIPE_H
#define HT_SRC_OPTIONS_RECIPE_H

#include "io/util/fingerprint.h"
#include "src/options/settings.h"

enum { HT_RECIPE_VERSION = 2 };

/* The members of struct ht_output_spec with the same names. Zeroed, it holds nothing. */
struct ht_recipe {
    char *text, *key, *history;
    uint64_t reading_digest;
};

/* `names` has the NAME of each input of --input, and nullptr for the others. Release the recipe
 * even after a failure. */
int ht_recipe_create(const struct ht_settings *settings, struct ht_input *const *inputs,
                     char *const *names, int input_count, const char *output_file,
                     struct ht_recipe *recipe, struct ht_error *err);
/* Appends to the line of history, which stays as it is without memory. */
void ht_recipe_extend_history(struct ht_recipe *recipe, const char *separator, const char *text);
void ht_recipe_release(struct ht_recipe *recipe);

/* One byte: enough to choose among a directory's entries, but not to reveal a name. */
int ht_hash_directory_name(const char *name, size_t length);

/* Returns the text that version 1 stored for the same arguments, for the caller to free.
 * `input_names` are the names, "FILE" or "FILE:/dataset", from which `inputs` were opened. */
char *ht_recipe_format_version_1(const struct ht_settings *settings, struct ht_input *const *inputs,
                                 const char *const *input_names, int input_count);

/* Returns the steps and options in command-line form, with long weight lists abbreviated, for the
 * caller to free. */
char *ht_recipe_format_arguments(const struct ht_settings *settings);

/* The names are "filter", "sum", "random" and "julia". */
bool ht_find_source_kind(const char *name, enum ht_source_kind *kind);

/* ---- Reading a stored recipe (recipe_parse.c) ---- */

struct ht_recipe_input {
    char *file, *dataset;
    const char *name;               /* of --input, or nullptr */
    const json_t *directory_hashes; /* may be nullptr */
    struct ht_fingerprint fingerprint;
    uint64_t truncated_stamp; /* 0 in version 1 */
    const char *convention;
    int axis_count; /* 0 if the axes are not recorded */
    int axes[3];
    bool has_encoding; /* false in version 1, where the convention determines it */
    struct ht_value_encoding encoding;
};

struct ht_parsed_recipe {
    json_t *json;
    struct ht_settings settings;
    int input_count;
    struct ht_recipe_input inputs[HT_MAX_INPUTS];
};

/* Accepts every version. `label` names the output in messages. Release `recipe`, which must be
 * zeroed, even after a failure. */
int ht_recipe_parse(const char *text, const char *label, struct ht_parsed_recipe *recipe,
                    struct ht_error *err);
void ht_parsed_recipe_release(struct ht_parsed_recipe *recipe);

/* Replaces every default that has changed since version 1 with the explicit old setting. */
void ht_migrate_version_1_settings(struct ht_settings *settings);

#endif
