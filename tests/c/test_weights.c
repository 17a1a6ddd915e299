/* The parser of weight matrices. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdlib.h>
#include <string.h>

#include "io/weights/weights.h"

static void assert_parses_as(const char *text, int rows, int cols, const double *expected)
{
    struct ht_error err = {};
    double *values;
    int64_t actual_rows, actual_cols;
    if (ht_weights_parse_file_text(text, "table", &values, &actual_rows, &actual_cols, &err) !=
        HT_OK)
        fail_msg("%s\ngives: %s", text, err.message);
    if (actual_rows != rows || actual_cols != cols)
        fail_msg("%s\nis read as %d x %d", text, (int)actual_rows, (int)actual_cols);
    assert_memory_equal(values, expected, (size_t)(rows * cols) * sizeof *values);
    free(values);
}

static void test_spellings_give_same_matrix(void **)
{
    static const char *const spellings[] = {
        "0.5,-1,2\n3,0,0.25",
        "  0.5  -1 2\n\t3\t0\t.25\n",
        "0.5;-1;2;\r\n3;0;0.25;\r\n;;;\r\n",
        "0.5, -1, 2,\r3, 0, 0.25,\r",
        "\xef\xbb\xbf# a comment\n\n0.5,-1,+2 # another\n\n% and\n3,0,1/4 // more\n\x1a",
        "Kernel 2 x 3, from run 7\n-----\nleft,centre,right\n0.5,-1,2\n3,0,0.25",
        "\u6743\u91cd\n0.5,-1,2\n3,0,0.25",
        "sep=;\n0,5;-1;2\n3;0;0,25",
        "0,5\t-1\t2\n3\t0\t0,250",
        "\"0,5\",\"-1\",\"2\"\n\"3\",\"0\",\"0,25\"\n\"\",\"\",\"\"",
        ",0.5,-1,2\n,3,0,0.25",
        "5.000000000000000000e-01 -1.0e+00 2.0E+00\n3. 0. 2.5e-01\n",
        "0.5 \u22121\u00a02\n3 0 0.25",
        "```csv\n0.5,-1,2\n3,0,0.25\n```\n",
        "[[0.5, -1, 2], [3, 0, 0.25]]",
        "[\n [0.5, -1,\n  2],\n [3, 0,\n  0.25]\n]",
        "[0.5 -1 2; 3 0 0.25];",
        "{{0.5,-1,2},\n {3,0,0.25}};",
    };
    for (int i = 0; i < HT_COUNT(spellings); i++)
        assert_parses_as(spellings[i], 2, 3, (double[]){0.5, -1, 2, 3, 0, 0.25});
}

static void test_commas_separate_integers(void **)
{
    assert_parses_as("7", 1, 1, (double[]){7});
    assert_parses_as("1,2", 1, 2, (double[]){1, 2});
    assert_parses_as("0,1,0,0", 1, 4, (double[]){0, 1, 0, 0});
    assert_parses_as("1,200,1", 1, 3, (double[]){1, 200, 1});
    assert_parses_as("0,1\n1,0", 2, 2, (double[]){0, 1, 1, 0});
    assert_parses_as("[0,1\n0,2]", 2, 2, (double[]){0, 1, 0, 2});
}

static void test_semicolon_ends_row_in_argument(void **)
{
    struct ht_error err = {};
    double *values;
    int64_t rows, cols;
    assert_int_equal(ht_weights_parse_argument("1,2;3,4", "--mask", &values, &rows, &cols, &err),
                     HT_OK);
    assert_true(rows == 2 && cols == 2 && values[2] == 3);
    free(values);
}

static void test_invalid_text_reports_line_and_cause(void **)
{
    static const char *const rejections[][2] = {
        {"# nothing\n", "is empty"},
        {"Title\n1 2 3\n\n4 5", "line 4: the table is ragged"},
        {",1,2", "line 1: the first cell is empty"},
        {"1,,2", "line 1: \"2\" follows an empty cell"},
        {"1,2,3\n,5,6,7", "line 2: \"5\" is not in line"},
        {"1\nnan", "line 2: \"nan\" is not finite"},
        {"1e999", "is not finite"},
        {"1/0", "is not finite"},
        {"1\n#DIV/0!\n1", "line 2: \"#DIV/0!\" is not a number"},
        {"NA\n1\n2", "line 1: \"NA\" is not a number"},
        {"\uff10.5\n1\n2", "line 1: \"\uff10.5\" is not a number"},
        {"\u00bd\n1\n2", "line 1: \"\u00bd\" is not a number"},
        {"l,2,1\n2,4,2", "line 1: \"l\" is not a number"},
        {"1 2\nend", "line 2: \"end\" is not a number"},
        {"25% 75%", "is not a number"},
        {"(1) 2", "is not a number"},
        {"1 234;5", "another kind of separator"},
        {"1, 2 3", "keep to one kind"},
        {"0,5;0.25", "both decimal points and commas"},
        {"1\t2\n1,000\t2", "line 2: \"1,000\" may have a decimal comma or a thousands"},
        {"1,000,2", "may be the end of the number before"},
        {"0,25\n0,5\n0,25", "commas may be decimal"},
        {"0,25, 0,5, 0,25", "commas may be decimal"},
        {"0,1,2\n1,1,1\n1,1,1\n1,1,1", "line 1: this may be a header"},
    };
    for (int i = 0; i < HT_COUNT(rejections); i++) {
        struct ht_error err = {};
        double *values;
        int64_t rows, cols;
        const int status =
            ht_weights_parse_file_text(rejections[i][0], "table", &values, &rows, &cols, &err);
        if (status != HT_USAGE || values || !strstr(err.message, rejections[i][1]))
            fail_msg("%s\ngives %d: %s", rejections[i][0], status, err.message);
    }
}

static void test_random_text_is_parsed_or_rejected(void **)
{
    static const char alphabet[] = "0011122,,,;.  \t\n\n\r-e/\"'[]#a\xe2\x88\x92";
    unsigned short seed[3] = {1, 2, 3};
    for (int iteration = 0; iteration < 50000; iteration++) {
        char text[16] = "";
        for (int i = 0; i < iteration % 16; i++)
            text[i] = alphabet[(size_t)nrand48(seed) % (sizeof alphabet - 1)];
        struct ht_error err = {};
        double *values;
        int64_t rows, cols;
        if (ht_weights_parse_file_text(text, "table", &values, &rows, &cols, &err) == HT_OK)
            assert_in_range(rows * cols, 1, strlen(text) / 2 + 1);
        else
            assert_int_equal(err.status, HT_USAGE);
        free(values);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_spellings_give_same_matrix),
        cmocka_unit_test(test_commas_separate_integers),
        cmocka_unit_test(test_semicolon_ends_row_in_argument),
        cmocka_unit_test(test_invalid_text_reports_line_and_cause),
        cmocka_unit_test(test_random_text_is_parsed_or_rejected),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
