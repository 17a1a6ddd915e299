/* Parses the text of a weight matrix. Text with two likely interpretations is rejected. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/util/text.h"
#include "io/weights/weights.h"

enum { MAX_NUMBER_LENGTH = 400 /* DBL_MAX, printed with %f */, MAX_QUOTED_LENGTH = 40 };

static const char digits[] = "0123456789";

/* One field, and the separators between it and the previous field or the start of its line. */
struct token {
    const char *text, *next;
    int length, line, comma_count, semicolon_count;
    bool is_quoted, follows_blank, follows_newline, follows_bracket;
};

struct parser {
    const char *origin;
    struct ht_error *err;
    bool has_brackets, is_nested;
    double *values;
    int64_t value_count, row_count, column_count, column;
    int first_line, row_line;
    int indent;     /* empty cells at the start of every row */
    char separator; /* ',', ';' or ' ', once one has been seen */
    bool has_decimal_point, has_decimal_comma;
    struct token ambiguous_number; /* the first such as 1,000 */
    bool has_unpaired_number;      /* false while the rows look like "0,25" or "0,25, 1,5" */
};

/* Returns the index of the first string in the null-terminated `prefixes` that starts `text`. */
static int find_prefix(const char *text, const char *const *prefixes)
{
    for (int i = 0; prefixes[i]; i++)
        if (*text == *prefixes[i] && strncmp(text, prefixes[i], strlen(prefixes[i])) == 0)
            return i;
    return -1;
}

/* Converts line ends and typographic characters to ASCII and removes comments, in place. */
static void normalize_text(char *text)
{
    static const char *const sequences[] = {"\r\n",   "\r",     "\v",     "\f",     "\x1a",
                                            "\ufeff", "\u200b", "\u00a0", "\u202f", "\u2009",
                                            "\u2212", "\u2013", "\u2010", "\u2011", "\u201c",
                                            "\u201d", "\u2018", "\u2019", nullptr};
    static const char replacements[] = "\n\n  \0\0\0   ----\"\"''";
    static const char *const spreadsheet_errors[] = {"#N/A",  "#DIV/0!", "#VALUE!", "#REF!",
                                                     "#NUM!", "#NAME?",  nullptr};
    bool is_line_start = true, is_comment = false;
    char *output = text;
    for (const char *input = text; *input;) {
        const int index = find_prefix(input, sequences);
        const char c = index < 0 ? *input : replacements[index];
        is_comment = c != '\n' && (is_comment || ((c == '%' || c == '`') && is_line_start) ||
                                   (c == '/' && input[1] == '/') ||
                                   (c == '#' && find_prefix(input, spreadsheet_errors) < 0));
        is_line_start = c == '\n' || (is_line_start && strchr(" \t", c));
        input += index < 0 ? 1 : strlen(sequences[index]);
        if (c && !is_comment)
            *output++ = c;
    }
    *output = '\0';
}

/* Advances `token` to the field at or after `token->next`. False at the end of the text. */
static bool read_token(struct token *token, bool is_comma_separator)
{
    const char *separators = is_comma_separator ? ",; \t\n[]{}" : "; \t\n[]{}", *c = token->next;
    *token = (struct token){.line = token->line};
    for (; (*c && strchr(separators, *c)) || (*c == '"' && c[1] == '"'); c += 1 + (*c == '"')) {
        token->line += *c == '\n';
        token->follows_newline |= *c == '\n';
        token->follows_blank |= *c == ' ' || *c == '\t';
        token->follows_bracket |= strchr("[]{}", *c) != nullptr;
        token->comma_count = *c == '\n' ? 0 : token->comma_count + (*c == ',');
        token->semicolon_count = *c == '\n' ? 0 : token->semicolon_count + (*c == ';');
    }
    const size_t quoted_length =
        *c == '"' || *c == '\'' ? strcspn(c + 1, (char[]){*c, '\n', 0}) : 0;
    token->is_quoted = quoted_length > 0 && c[1 + quoted_length] == *c;
    token->text = c + token->is_quoted;
    token->length = (int)(token->is_quoted ? quoted_length : strcspn(c, separators));
    token->next = token->text + token->length + token->is_quoted;
    return *c;
}

/* Accepts a decimal point or comma, and a fraction such as 1/9. */
static bool parse_number(const struct token *token, double *number)
{
    char text[MAX_NUMBER_LENGTH + 1] = "";
    for (int i = 0; token->length <= MAX_NUMBER_LENGTH && i < token->length; i++)
        text[i] = token->text[i] == ',' ? '.' : token->text[i];
    double divisor = 1;
    const char *end = ht_parse_number(text, number);
    if (end && *end == '/')
        end = ht_parse_number(end + 1, &divisor);
    *number /= divisor;
    return end && end[strspn(end, " \t")] == '\0';
}

/* Excludes placeholders for numbers, and the UTF-8 lead bytes of symbols and full-width digits. */
static bool is_word(const struct token *token)
{
    static const char *const placeholders[] = {"NA", "N/A", "null", "None", nullptr};
    for (const char *const *name = placeholders; *name; name++)
        if ((int)strlen(*name) == token->length && !strncasecmp(token->text, *name, strlen(*name)))
            return false;
    const unsigned char c = (unsigned char)*token->text;
    return c < 0x80 ? (c | 0x20) >= 'a' && (c | 0x20) <= 'z' : !strchr("\xc2\xe2\xef", c);
}

/* A single word among numbers is more likely a typing error or a row label than a title. */
static bool is_title(const char *line)
{
    int word_count = 0;
    bool has_number = false;
    double number;
    for (struct token token = {.next = line}; read_token(&token, true);) {
        const bool is_number = parse_number(&token, &number);
        has_number |= is_number;
        word_count += !is_number && is_word(&token);
    }
    return word_count > has_number || line[strspn(line, " \t,;\"=*-_")] == '\0';
}

/* Returns a token that is positioned after the titles. */
static struct token skip_titles(char *text)
{
    int line = 1;
    for (char *end; (end = strchr(text, '\n')); text = end + 1, line++) {
        *end = '\0';
        const bool is_skipped = is_title(text);
        *end = '\n';
        if (!is_skipped)
            break;
    }
    return (struct token){.next = text, .line = line};
}

/* Commas are decimal marks if any other character separates two fields of a line. */
static bool are_commas_separators(struct token token)
{
    for (read_token(&token, true); read_token(&token, true);)
        if (!token.follows_newline && token.comma_count == 0)
            return false;
    return true;
}

static int reject_token(const struct parser *parser, const struct token *token, const char *cause)
{
    return ht_fail(parser->err, HT_USAGE, "%s, line %d: \"%.*s\" %s", parser->origin, token->line,
                   token->length < MAX_QUOTED_LENGTH ? token->length : MAX_QUOTED_LENGTH,
                   token->text, cause);
}

static int end_row(struct parser *parser)
{
    const int count = (int)parser->column;
    parser->column = 0;
    if (parser->row_count++ == 0) {
        parser->column_count = count;
        parser->first_line = parser->row_line;
    }
    if (count == parser->column_count)
        return HT_OK;
    return ht_fail(parser->err, HT_USAGE,
                   "%s, line %d: the table is ragged, with %d number%s in this row but %d on "
                   "line %d; give every row the same length",
                   parser->origin, parser->row_line, count, count == 1 ? "" : "s",
                   (int)parser->column_count, parser->first_line);
}

/* This and the next function return why the token is invalid, or nullptr. */
static const char *check_separator(struct parser *parser, const struct token *token)
{
    const int count = token->comma_count + token->semicolon_count;
    const char separator = token->comma_count ? ',' : token->semicolon_count ? ';' : ' ';
    if (parser->column == 0) {
        parser->row_line = token->line;
        parser->indent = parser->row_count == 0 && !parser->has_brackets ? count : parser->indent;
        return parser->has_brackets || count == parser->indent
                   ? nullptr
                   : "is not in line with the row above; write 0 in empty cells";
    }
    if (count > 1)
        return "follows an empty cell; write 0 in it";
    if (token->follows_newline)
        return nullptr;
    if (count == 0 && !token->follows_blank)
        return "is not separated from the previous number";
    if (parser->separator && separator != parser->separator)
        return "follows another kind of separator; keep to one kind";
    parser->separator = separator;
    return nullptr;
}

static const char *check_decimal_mark(struct parser *parser, const struct token *token)
{
    const char *text = token->text, *first_digit = text + strspn(text, "+- ");
    const char *comma = memchr(text, ',', token->length);
    const bool has_point = memchr(text, '.', token->length);
    const bool could_be_fraction_digits = parser->column > 0 && token->comma_count == 1 &&
                                          !token->follows_blank && !token->is_quoted &&
                                          (int)strspn(text, digits) == token->length;
    parser->has_unpaired_number |= parser->column % 2
                                       ? !could_be_fraction_digits
                                       : has_point || (parser->column && !token->follows_blank);
    if (could_be_fraction_digits && token->length > 1 && *text == '0' && !parser->has_brackets)
        return "may be the end of the number before it; use decimal points, and no thousands "
               "separators or leading zeros";
    if (comma && (comma == text || strspn(comma + 1, digits) == 0))
        return "is among other separators than commas; keep to one kind";
    const bool is_ambiguous = comma && *first_digit != '0' && comma - first_digit <= 3 &&
                              text + token->length == comma + 4 && strspn(comma + 1, digits) == 3;
    if (is_ambiguous && !parser->ambiguous_number.text)
        parser->ambiguous_number = *token;
    parser->has_decimal_point |= has_point;
    parser->has_decimal_comma |= comma && !is_ambiguous;
    return parser->has_decimal_point && (parser->has_decimal_comma || parser->ambiguous_number.text)
               ? "is among both decimal points and commas; use only points"
               : nullptr;
}

static int add_token(struct parser *parser, const struct token *token)
{
    const bool starts_row = token->follows_bracket ||
                            (parser->has_brackets && token->semicolon_count > 0) ||
                            (token->follows_newline && !parser->is_nested);
    if (starts_row && parser->column > 0 && end_row(parser) != HT_OK)
        return HT_USAGE;
    double *number = &parser->values[parser->value_count++];
    const char *cause = check_separator(parser, token);
    if (!cause && !parse_number(token, number))
        cause = "is not a number; correct it, or start a comment with #";
    if (!cause)
        cause = isfinite(*number) ? check_decimal_mark(parser, token)
                                  : "is not finite, as every weight must be";
    parser->column++;
    return cause ? reject_token(parser, token, cause) : HT_OK;
}

/* Returns why a complete matrix without brackets may have been misread, or nullptr. */
static const char *find_ambiguity(const struct parser *parser)
{
    const int64_t columns = parser->column_count;
    bool is_paired = !parser->has_unpaired_number && columns % 2 == 0 && parser->value_count >= 4;
    for (int64_t row = 0; columns == 2 && row < parser->row_count; row++)
        is_paired &= parser->values[2 * row] == 0;
    bool has_index_header = columns > 2 && parser->row_count == columns + 1; /* as pandas writes */
    for (int64_t column = 0; column < columns; column++)
        has_index_header &= parser->values[column] == (double)column;
    if (parser->row_count == 1 && parser->indent > 0)
        return "the first cell is empty; write 0 in it";
    return is_paired          ? "the commas may be decimal; use points"
           : has_index_header ? "this may be a header; start it with #"
                              : nullptr;
}

static int parse_rows(struct parser *parser, char *text, bool is_argument)
{
    normalize_text(text);
    struct token token = skip_titles(text);
    const char *bracket = strpbrk(token.next, "[]{}");
    parser->has_brackets = bracket || (is_argument && strchr(token.next, ';'));
    parser->is_nested = bracket && strspn(bracket + 1 + strspn(bracket + 1, " \t\n"), "[{") > 0;
    const bool is_comma_separator = parser->has_brackets || are_commas_separators(token);
    while (read_token(&token, is_comma_separator))
        if (add_token(parser, &token) != HT_OK)
            return HT_USAGE;
    if (parser->value_count == 0)
        return ht_fail(parser->err, HT_USAGE, "%s is empty; it needs numbers, such as 1,2,1",
                       parser->origin);
    if (end_row(parser) != HT_OK)
        return HT_USAGE;
    if (parser->ambiguous_number.text && !parser->has_decimal_comma)
        return reject_token(parser, &parser->ambiguous_number,
                            "may have a decimal comma or a thousands separator; use only points");
    const char *cause = parser->has_brackets ? nullptr : find_ambiguity(parser);
    return cause
               ? ht_fail(parser->err, HT_USAGE, "%s, line %d: %s or, if not, put the table in [ ]",
                         parser->origin, parser->first_line, cause)
               : HT_OK;
}

static int parse_text(const char *text, bool is_argument, const char *origin, double **values,
                      int64_t *rows, int64_t *cols, struct ht_error *err)
{
    *values = nullptr;
    const size_t length = strlen(text);
    if (length > HT_MAX_WEIGHTS_BYTES)
        return ht_fail(err, HT_USAGE, "%s is longer than the limit of %d MiB for weights", origin,
                       HT_MAX_WEIGHTS_BYTES >> 20);
    char *copy = strdup(text);
    /* Every token but the last takes at least two characters, with its separator. */
    struct parser parser = {origin, err, .values = malloc((length / 2 + 1) * sizeof(double))};
    const int status =
        copy && parser.values ? parse_rows(&parser, copy, is_argument) : ht_fail_out_of_memory(err);
    free(copy);
    if (status == HT_OK)
        *values = parser.values;
    else
        free(parser.values);
    *rows = parser.row_count;
    *cols = parser.column_count;
    return status;
}

int ht_weights_parse_argument(const char *text, const char *origin, double **values, int64_t *rows,
                              int64_t *cols, struct ht_error *err)
{
    return parse_text(text, true, origin, values, rows, cols, err);
}

int ht_weights_parse_file_text(const char *text, const char *origin, double **values, int64_t *rows,
                               int64_t *cols, struct ht_error *err)
{
    return parse_text(text, false, origin, values, rows, cols, err);
}
