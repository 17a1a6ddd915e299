/* TIFF files as inputs. These are the functions of the format's row; see io/format.h. */
#ifndef HT_IO_TIFF_INPUT_H
#define HT_IO_TIFF_INPUT_H

#include "io/input.h"

int ht_tiff_open_input(const struct ht_input_spec *spec, struct ht_input **input,
                       struct ht_error *err);
void ht_tiff_close_input(struct ht_input *input);
int ht_tiff_describe_file(const char *path, const char *dataset,
                          const struct ht_read_options *options, json_t **datasets,
                          struct ht_error *err);

#endif
