#include "src/cli/table.h"

#include <math.h>

#include "src/cli/report.h"

enum {
    MAX_COLUMNS = 32,
    GAP = 2,
    MAX_ALIGNED_WIDTH = 80 /* one very long name must not widen every row */
};

struct column {
    int width; /* 0 if it holds nothing */
    bool is_numeric;
};

static struct short_text format_real(double real, int digits)
{
    /* %g would turn 12345.6 into 1.235e+04. */
    const bool prints_as_integer = fabs(real) >= pow(10, digits - 1) && fabs(real) < 1e15;
    return prints_as_integer ? format_text("%.0f", real) : format_text("%.*g", digits, real);
}

static int print_cell(FILE *stream, const json_t *cell, int digits)
{
    if (json_is_string(cell))
        return print_text(stream, json_string_value(cell));
    if (json_is_integer(cell))
        return print_text(stream, format_text("%lld", json_integer_value(cell)).text);
    if (json_is_real(cell))
        return print_text(stream, format_real(json_real_value(cell), digits).text);
    return print_text(stream, format_list(cell, "+").text);
}

static struct column measure_column(const json_t *headings, const json_t *rows, size_t position,
                                    int digits)
{
    struct column column = {};
    size_t index;
    const json_t *row;
    json_array_foreach (rows, index, row) {
        const json_t *cell = json_array_get(row, position);
        column.width = (int)fmax(column.width, print_cell(nullptr, cell, digits));
        column.is_numeric |= json_is_number(cell);
    }
    const int heading_width = print_cell(nullptr, json_array_get(headings, position), digits);
    if (column.width)
        column.width = (int)fmin(fmax(column.width, heading_width), MAX_ALIGNED_WIDTH);
    return column;
}

static void print_row(const json_t *row, const struct column *columns, int digits)
{
    int blanks = 0; /* deferred, so that no line has trailing spaces */
    for (size_t position = 0; position < MAX_COLUMNS; position++) {
        const struct column column = columns[position];
        if (!column.width)
            continue;
        const json_t *cell = json_array_get(row, position);
        const int width = print_cell(nullptr, cell, digits);
        const int padding = width < column.width ? column.width - width : 0;
        blanks += column.is_numeric ? padding : 0;
        if (width) {
            printf("%*s", blanks, "");
            print_cell(stdout, cell, digits);
            blanks = 0;
        }
        blanks += GAP + (column.is_numeric ? 0 : padding);
    }
    putchar('\n');
}

void print_table(const json_t *headings, const json_t *rows, int digits)
{
    struct column columns[MAX_COLUMNS];
    for (size_t position = 0; position < MAX_COLUMNS; position++)
        columns[position] = measure_column(headings, rows, position, digits);

    print_row(headings, columns, digits);
    size_t index;
    const json_t *row;
    json_array_foreach (rows, index, row) {
        print_row(row, columns, digits);
    }
}
