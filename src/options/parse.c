#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "io/util/text.h"
#include "src/options/table.h"

int ht_reject_value(const struct ht_argument *argument, const char *expected, struct ht_error *err)
{
    return ht_fail(err, HT_USAGE, "--%s takes %s, not '%.80s'", argument->option->usage.name,
                   expected, argument->text);
}

int ht_split_numbers(const char *text, char separator, struct ht_bounds bounds, int max_count,
                     double *numbers)
{
    for (int count = 0; count < max_count; text++) {
        /* The item is copied, so that strtod does not read the shape 0x5 as hexadecimal. */
        char item[128];
        const size_t length =
            strcspn(text, (const char[]){separator, (char)toupper(separator), '\0'});
        snprintf(item, sizeof item, "%.*s", (int)ht_min_size(length, sizeof item), text);
        double *number = &numbers[count++];
        const char *rest = length < sizeof item ? ht_parse_number(item, number) : nullptr;
        if (!rest || rest[strspn(rest, " \t\r\n")] || !(*number >= bounds.min) ||
            *number > bounds.max || (bounds.is_integer && *number != rint(*number)))
            return 0;
        text += length;
        if (*text == '\0')
            return count;
    }
    return 0;
}

int ht_get_index_of_position(int position, int count)
{
    return (const int[]){HT_Z, HT_Y, HT_X}[HT_LIST_LENGTH - count + position];
}

int ht_split_list(const char *text, struct ht_bounds bounds, double *list)
{
    double numbers[HT_LIST_LENGTH];
    const int count = ht_split_numbers(text, ',', bounds, HT_LIST_LENGTH, numbers);
    for (int i = 0; count > 0 && i < HT_LIST_LENGTH; i++)
        list[i] = numbers[0];
    for (int i = 0; i < count; i++)
        list[ht_get_index_of_position(i, count)] = numbers[i];
    return count;
}

/* Fills `count` numbers: one, or a per-axis list. */
static int parse_numbers(const struct ht_argument *argument, int count, double *numbers,
                         struct ht_error *err)
{
    const struct ht_bounds bounds = argument->option->bounds;
    if (count == 1 ? ht_split_numbers(argument->text, ',', bounds, 1, numbers)
                   : ht_split_list(argument->text, bounds, numbers))
        return HT_OK;
    char expected[160];
    const char *list_hint = count > 1 ? HT_LIST_HINT : "";
    if (bounds.is_integer)
        snprintf(expected, sizeof expected, "an integer from %.0f to the limit of %.0f%s",
                 bounds.min, bounds.max, list_hint);
    else
        snprintf(expected, sizeof expected, "a finite number%s%s",
                 bounds.min == 0 ? " from 0 up" : "", list_hint);
    return ht_reject_value(argument, expected, err);
}

int ht_parse_bool(const struct ht_argument *, void *target, struct ht_error *)
{
    *(bool *)target = true;
    return HT_OK;
}

int ht_parse_string(const struct ht_argument *argument, void *target, struct ht_error *)
{
    *(const char **)target = argument->text;
    return HT_OK;
}

int ht_parse_double(const struct ht_argument *argument, void *target, struct ht_error *err)
{
    return parse_numbers(argument, 1, target, err);
}

int ht_parse_double_list(const struct ht_argument *argument, void *target, struct ht_error *err)
{
    return parse_numbers(argument, HT_LIST_LENGTH, target, err);
}

static int parse_ints(const struct ht_argument *argument, int count, int *values,
                      struct ht_error *err)
{
    double numbers[HT_LIST_LENGTH];
    const int status = parse_numbers(argument, count, numbers, err);
    for (int i = 0; status == HT_OK && i < count; i++)
        values[i] = (int)numbers[i];
    return status;
}

int ht_parse_int(const struct ht_argument *argument, void *target, struct ht_error *err)
{
    return parse_ints(argument, 1, target, err);
}

int ht_parse_int_list(const struct ht_argument *argument, void *target, struct ht_error *err)
{
    return parse_ints(argument, HT_LIST_LENGTH, target, err);
}

int ht_parse_int64(const struct ht_argument *argument, void *target, struct ht_error *err)
{
    double number;
    const int status = parse_numbers(argument, 1, &number, err);
    if (status == HT_OK)
        *(int64_t *)target = (int64_t)number;
    return status;
}

int ht_find_choice(const char *choices, const char *text, size_t length)
{
    for (int index = 0; *choices; index++) {
        const size_t choice_length = strcspn(choices, "|");
        if (choice_length == length && strncasecmp(choices, text, length) == 0)
            return index;
        choices += choice_length + (choices[choice_length] == '|');
    }
    return -1;
}

int ht_parse_choice(const struct ht_argument *argument, int *index, struct ht_error *err)
{
    const char *choices = argument->option->usage.value;
    const int found_index = ht_find_choice(choices, argument->text, strlen(argument->text));
    *index = (int)ht_max(found_index, 0);
    return found_index < 0 ? ht_reject_value(argument, choices, err) : HT_OK;
}

/* Takes "256M", "1.5G" or "4GiB", in powers of 1024. */
int ht_parse_memory(const struct ht_argument *argument, void *target, struct ht_error *err)
{
    struct ht_settings *settings = target;
    static const char units[] = "KMGT";
    double number;
    const char *rest = ht_parse_number(argument->text, &number);
    if (rest) {
        rest += strspn(rest, " ");
        const char *unit = *rest ? strchr(units, toupper((unsigned char)*rest)) : nullptr;
        if (unit) {
            number = ldexp(number, 10 * (int)(unit - units + 1));
            rest++;
        }
    }
    if (!rest || !(number >= 1) || ht_find_choice("|B|iB", rest, strlen(rest)) < 0)
        return ht_reject_value(argument, "a size such as 256M or 4G", err);
    if (number >= 0x1p62)
        return ht_reject_value(argument, "a size below the limit of 2^62 bytes", err);
    settings->run.memory_bytes = settings->read.memory_bytes = (size_t)number;
    return HT_OK;
}
