#include "io/util/number_text.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct ht_number_text ht_format_number(long double number)
{
    struct ht_number_text result = {"nan"};
    if (fabsl(number) < 0x1p63L && number == (long long)number && !signbit(number))
        snprintf(result.text, sizeof result.text, "%lld", (long long)number);
    else if (number == rintl(number) && fabsl(number) < 0x1p64L)
        snprintf(result.text, sizeof result.text, "%.0Lf", number);
    else
        for (int digits = 15; !isnan(number) && strtod(result.text, nullptr) != (double)number;
             digits++)
            snprintf(result.text, sizeof result.text, "%.*g", digits, (double)number);
    char *comma = strchr(result.text, ',');
    if (comma)
        *comma = '.';
    return result;
}
