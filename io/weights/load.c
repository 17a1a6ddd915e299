/* Loads a weight matrix from a text file or a dataset. */
#include <errno.h>
#include <iconv.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/format.h"
#include "io/weights/weights.h"

enum { MAX_WEIGHT_COUNT = HT_MAX_WEIGHTS_BYTES / sizeof(double) };

static int read_weights(struct ht_input *input, const char *name, double **values,
                        struct ht_error *err)
{
    struct ht_source *source = &input->source;
    const int64_t count = ht_shape_count_elements(source->shape), cols = source->shape.cols;
    if (input->layout.rank > 3 && source->shape.frames > 1 &&
        input->layout.dims[input->layout.rank - 3] != source->shape.frames)
        return ht_fail(err, HT_USAGE, "%s has %d axes; weights have 1 to 3", name,
                       input->layout.rank);
    if (count > MAX_WEIGHT_COUNT)
        return ht_fail(err, HT_USAGE, "%s has more than the limit of %d weights", name,
                       MAX_WEIGHT_COUNT);
    double *weights = *values = malloc((size_t)count * sizeof(double));
    if (!weights)
        return ht_fail_out_of_memory(err);
    const enum ht_dtype dtype = source->encoding.dtype;
    const struct ht_array_view view =
        ht_view_make_dense(weights, dtype, ht_region_from_shape(source->shape));
    int status = source->read_reference(source, &view, err);
    for (int64_t i = count - 1; status == HT_OK && i >= 0; i--) { /* widens in place */
        weights[i] =
            ht_decode_element(&source->encoding, (char *)weights + i * ht_dtype_get_size(dtype));
        if (!isfinite(weights[i]))
            status =
                ht_fail(err, HT_USAGE,
                        "%s, row %d, column %d: the weight is missing or not finite; make it 0",
                        name, (int)(i / cols), (int)(i % cols));
    }
    return status;
}

/* Reads up to one byte past the limit from `path`, which may be a pipe. */
static int read_bytes(const char *path, char *bytes, size_t *size, struct ht_error *err)
{
    FILE *file = fopen(path, "rbe");
    *size = file ? fread(bytes, 1, HT_MAX_WEIGHTS_BYTES + 1, file) : 0;
    const int error_number = !file || ferror(file) ? errno : 0;
    if (file)
        fclose(file);
    return error_number ? ht_fail(err, HT_USAGE, "cannot read the weights in %s: %s", path,
                                  strerror(error_number))
                        : HT_OK;
}

/* Writes the bytes to `text`, which is zeroed and twice as large. False if they are not text. Other
 * encodings than UTF-16 are supersets of ASCII, and pass unchanged. */
static bool decode_text(char *bytes, size_t size, char *text)
{
    const bool is_utf16 = memcmp(bytes, "\xff\xfe", 2) == 0 || memcmp(bytes, "\xfe\xff", 2) == 0;
    if (!is_utf16)
        return strlen(memcpy(text, bytes, size)) == size;
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1)
        return false;
    char *end = text;
    const size_t result = iconv(converter, &bytes, &size, &end, &(size_t){2 * size});
    iconv_close(converter);
    return result != (size_t)-1 && text + strlen(text) == end;
}

/* Sets `*is_array_file` and loads nothing if `path` is in one of the formats of io/format.h. */
static int load_text(const char *path, bool *is_array_file, double **values, int64_t *rows,
                     int64_t *cols, struct ht_error *err)
{
    char *bytes = calloc(3, HT_MAX_WEIGHTS_BYTES + 2);
    if (!bytes)
        return ht_fail_out_of_memory(err);
    char *text = bytes + HT_MAX_WEIGHTS_BYTES + 2;
    size_t size;
    int status = read_bytes(path, bytes, &size, err);
    const bool is_text = status == HT_OK && decode_text(bytes, size, text);
    *is_array_file = status == HT_OK && !is_text && ht_find_input_format(path)->identify_file(path);
    if (status == HT_OK && !*is_array_file)
        status = size > HT_MAX_WEIGHTS_BYTES
                     ? ht_fail(err, HT_USAGE, "%s is larger than the limit of %d MiB for weights",
                               path, HT_MAX_WEIGHTS_BYTES >> 20)
                 : is_text ? ht_weights_parse_file_text(text, path, values, rows, cols, err)
                           : ht_fail(err, HT_USAGE,
                                     "%s is neither text nor HDF5; save the weights as CSV", path);
    free(bytes);
    return status;
}

int ht_weights_load_array(const char *name, double **values, int64_t *frames, int64_t *rows,
                          int64_t *cols, struct ht_error *err)
{
    char *file = nullptr, *dataset = nullptr;
    struct ht_input *input = nullptr;
    *values = nullptr;
    *frames = 0;
    int status = ht_split_input_name(name, &file, &dataset, err);
    bool is_array_file = dataset;
    if (status == HT_OK && !dataset)
        status = load_text(file, &is_array_file, values, rows, cols, err);
    struct ht_input_spec spec = {.file = file, .dataset = dataset};
    if (status == HT_OK && is_array_file)
        status = ht_input_open(&spec, &input, err);
    /* Weights are in storage order, whichever axes the file calls spatial. */
    if (status == HT_OK && is_array_file && input->layout.rank > 2 &&
        input->layout.row_axis != input->layout.rank - 2) {
        ht_input_close(input);
        input = nullptr;
        spec.axes = (const int[]){-2, -1};
        status = ht_input_open(&spec, &input, err);
    }
    if (status == HT_OK && is_array_file) {
        *frames = input->source.shape.frames > 1 ? input->source.shape.frames : 0;
        *rows = input->source.shape.rows;
        *cols = input->source.shape.cols;
        status = read_weights(input, name, values, err);
    }
    if (status != HT_OK) {
        free(*values);
        *values = nullptr;
    }
    ht_input_close(input);
    free(dataset);
    free(file);
    return status;
}
