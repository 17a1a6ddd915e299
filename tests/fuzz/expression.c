/* A libFuzzer target for expressions: any text gives a usage error of one line, or an expression
 * that compiles to a graph or to another usage error. */
#include <stdlib.h>
#include <string.h>

#include "src/options/expression_graph.h"

static void check_error(const struct ht_error *err)
{
    if (err->status != HT_OK && (err->status != HT_USAGE || strchr(err->message, '\n')))
        abort();
}

static int add_array(void *user, int)
{
    return *(const int *)user;
}

static void compile_expression(const struct ht_expression *expression)
{
    const struct ht_value_encoding encoding = {.dtype = HT_F32};
    struct ht_error err = {};
    struct ht_graph graph = {};
    int input = ht_graph_add_input(&graph, (struct ht_shape){4, 5, 6, 2}, &encoding, HT_F32, &err);
    const struct ht_expression_target target = {.graph = &graph,
                                                .input = input,
                                                .spec = &(struct ht_graph_spec){},
                                                .read = &(struct ht_read_options){.axis_count = 3},
                                                .axes = HT_FILTER_ZYX,
                                                .add_array = add_array,
                                                .user = &input};
    const int result = ht_graph_add_expression(&target, expression, expression->root, &err);
    ht_graph_add_output(&graph, result, &encoding, &err);
    ht_graph_finalize(&graph, &err);
    check_error(&err);
    ht_graph_release(&graph);
}

/* This replaces the library's, so that no string in the text names a file to read.
 * NOLINTBEGIN(bugprone-reserved-identifier): --wrap sets the name. */
int __wrap_ht_load_argument_weights(struct ht_argument *, struct ht_error *err);
int __wrap_ht_load_argument_weights(struct ht_argument *, struct ht_error *err)
{
    return ht_fail(err, HT_USAGE, "no files");
}
/* NOLINTEND(bugprone-reserved-identifier) */

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size);
    struct ht_error err = {};
    struct ht_expression *expression = nullptr;
    if (text && ht_expression_parse(text, &expression, &err) == HT_OK)
        compile_expression(expression);
    check_error(&err);
    ht_expression_free(expression);
    free(text);
    return 0;
}
