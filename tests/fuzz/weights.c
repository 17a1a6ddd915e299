/* A libFuzzer target for the weight parser: any text gives a matrix of finite numbers that fits in
 * it, or a usage error. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/weights/weights.h"

static void check_parser(typeof(ht_weights_parse_argument) *parse, const char *text)
{
    struct ht_error err = {};
    double *values;
    int64_t rows, cols;
    if (parse(text, "text", &values, &rows, &cols, &err) != HT_OK) {
        if (values || err.status != HT_USAGE)
            abort();
        return;
    }
    if (rows < 1 || cols < 1 || (size_t)(rows * cols) > strlen(text))
        abort();
    for (int64_t i = 0; i < rows * cols; i++)
        if (!isfinite(values[i]))
            abort();
    free(values);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size);
    if (text) {
        check_parser(ht_weights_parse_argument, text);
        check_parser(ht_weights_parse_file_text, text);
    }
    free(text);
    return 0;
}
