#include "src/cli/terminal.h"

#include <fcntl.h>
#include <locale.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wchar.h>

void terminal_init(void)
{
    /* If a standard stream is closed, an output file would get its descriptor, and then our
     * messages. */
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        if (fcntl(stream, F_GETFD) < 0)
            open("/dev/null", O_RDONLY);
    /* HDF5 names are UTF-8 whatever the user's locale. */
    setlocale(LC_CTYPE, "C.UTF-8");
    /* Line buffering keeps each line intact in a log that several jobs share. */
    setvbuf(stderr, nullptr, _IOLBF, BUFSIZ);
}

static bool is_bidi_control(wchar_t character)
{
    return (character >= 0x202a && character <= 0x202e) ||
           (character >= 0x2066 && character <= 0x2069);
}

int print_text(FILE *stream, const char *text)
{
    int columns = 0;
    for (const char *end = text + strlen(text); text < end;) {
        wchar_t character = 0;
        const ssize_t bytes = (ssize_t)mbrtowc(&character, text, end - text, &(mbstate_t){});
        const bool printable = bytes > 0 && wcwidth(character) >= 0 && !is_bidi_control(character);
        if (stream && printable)
            fwrite(text, 1, bytes, stream);
        else if (stream)
            fprintf(stream, "\\x%02x", (unsigned char)*text);
        columns += printable ? wcwidth(character) : (int)strlen("\\xNN");
        text += printable ? bytes : 1;
    }
    return columns;
}

static void print_formatted_line(FILE *stream, const char *format, va_list arguments)
{
    char *line;
    if (vasprintf(&line, format, arguments) >= 0) {
        print_text(stream, line);
        free(line);
    }
    fputc('\n', stream);
}

void print_line(FILE *stream, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_formatted_line(stream, format, arguments);
    va_end(arguments);
}

void print_field(FILE *stream, const char *label, const char *format, ...)
{
    fprintf(stream, "  %-10s ", label);
    va_list arguments;
    va_start(arguments, format);
    print_formatted_line(stream, format, arguments);
    va_end(arguments);
}

struct short_text format_text(const char *format, ...)
{
    struct short_text result;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(result.text, sizeof result.text, format, arguments);
    va_end(arguments);
    return result;
}

struct short_text format_count(double count, const char *noun)
{
    return format_text("%.0f %s%s", count, noun, count == 1 ? "" : "s");
}

struct short_text format_size(double bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    const int unit = bytes < 1 ? 0 : ilogb(bytes) / 10;
    const double amount = ldexp(bytes, -10 * unit);
    return format_text("%.*f %s", unit && amount < 100, amount, units[unit]);
}

struct short_text format_duration(double seconds)
{
    const double whole = round(seconds), minutes = floor(whole / 60);
    if (seconds < 1)
        return format_text("%.0f ms", seconds * 1e3);
    if (whole < 60)
        return format_text("%.*f s", seconds < 10 ? 2 : 0, seconds);
    if (minutes < 60)
        return format_text("%.0f min %02.0f s", minutes, fmod(whole, 60));
    return format_text("%.0f h %02.0f min", floor(minutes / 60), fmod(minutes, 60));
}

struct short_text format_rate(double elements_per_second)
{
    static const char *const prefixes[] = {"", "k", "M", "G", "T"};
    int prefix = 0;
    for (; elements_per_second >= 999.5 && prefix < 4; prefix++)
        elements_per_second /= 1000;
    return format_text("%.3g%s elements/s", elements_per_second, prefixes[prefix]);
}
