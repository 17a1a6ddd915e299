/* The table of file formats. A new format is one directory under io/, which defines its row, and
 * one entry in io/format.c. */
#ifndef HT_IO_FORMAT_H
#define HT_IO_FORMAT_H

#include "io/output.h"

struct ht_output_format; /* io/checkpoint/output_format.h */

struct ht_file_format {
    const char *name;
    /* The extensions that select this format for an output, without dots and separated by spaces.
     */
    const char *extensions;
    unsigned choices; /* a bit for each ht_format_choice that selects it */
    /* Whether the content of `path` is of this format. The default format is also given every file
     * that none identifies, and reports why it cannot be opened. */
    bool (*identify_file)(const char *path);

    /* As the functions of io/input.h, which dispatch to these. The spec that `open_input` gets has
     * options, which include its axes. */
    int (*open_input)(const struct ht_input_spec *, struct ht_input **, struct ht_error *);
    void (*close_input)(struct ht_input *);
    int (*describe_file)(const char *path, const char *dataset, const struct ht_read_options *,
                         json_t **datasets, struct ht_error *);
    json_t *(*describe_library)(void);

    const struct ht_output_format *output; /* nullptr if the format is only read */
};

const struct ht_file_format *ht_find_input_format(const char *path);

/* Fails with the name of the format that the content of `path` has, and a command that converts it.
 */
int ht_reject_foreign_file(const char *path, struct ht_error *err);

/* Chooses by `choice`, or else by the extension of `path`, in any case. Rejects the extension of a
 * format that is not written, and one that contradicts `choice`. */
int ht_choose_output_format(const char *path, enum ht_format_choice choice,
                            const struct ht_file_format **format, struct ht_error *err);

/* Whether `path` has an extension that netCDF readers are expected to open. */
bool ht_is_netcdf_name(const char *path);

#endif
