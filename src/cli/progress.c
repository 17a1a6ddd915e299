#include "src/cli/progress.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "src/cli/terminal.h"

#define RETURN_AND_ERASE "\r\033[K"

enum { BAR_COLUMNS = 24, DEFAULT_COLUMNS = 80 };

static const double BAR_INTERVAL_SECONDS = 0.1;
/* The interval grows with the run time, so that a day's job logs hundreds of lines at most. */
static const double MIN_LINE_INTERVAL_SECONDS = 10, MAX_LINE_INTERVAL_SECONDS = 300;

static double get_time_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static double get_update_interval(const struct progress *progress, double now)
{
    if (progress->on_terminal)
        return BAR_INTERVAL_SECONDS;
    return fmin(fmax((now - progress->start_seconds) / 4, MIN_LINE_INTERVAL_SECONDS),
                MAX_LINE_INTERVAL_SECONDS);
}

void progress_start(struct progress *progress)
{
    const char *kind = getenv("TERM");
    const double now = get_time_seconds();
    *progress = (struct progress){
        .on_terminal = isatty(STDERR_FILENO) && !(kind && strcmp(kind, "dumb") == 0),
        .start_seconds = now,
        .older = {now, 0},
        .newer = {now, 0},
    };
    progress->next_update_seconds = now + get_update_interval(progress, now);
}

static struct short_text format_progress(const struct progress *progress, double now, int64_t done,
                                         int64_t total)
{
    const double percent = floor(100.0 * (double)done / (double)total);
    if (done >= total)
        return format_text("100%%, finishing");
    if (done <= progress->older.done_count)
        return format_text("%3.0f%%", percent);
    const double rate =
        (double)(done - progress->older.done_count) / (now - progress->older.seconds);
    const double remaining_seconds = ceil((double)(total - done) / rate);
    return format_text("%3.0f%%, %s, %s left", percent, format_rate(rate).text,
                       remaining_seconds < 60 ? format_text("%.0f s", remaining_seconds).text
                                              : format_duration(remaining_seconds).text);
}

static void draw_bar(double fraction, const char *text)
{
    char bar[BAR_COLUMNS + 1] = "";
    for (int column = 0; column < BAR_COLUMNS; column++)
        bar[column] = column + 1 <= fraction * BAR_COLUMNS ? '#' : '.';

    /* A line that wrapped could not be erased. */
    struct winsize window = {};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    const int columns = window.ws_col ? window.ws_col : DEFAULT_COLUMNS;
    fprintf(stderr, RETURN_AND_ERASE "%.*s", columns - 1, format_text("[%s] %s", bar, text).text);
    fflush(stderr);
}

void progress_update(void *user, int64_t done_count, int64_t total_count)
{
    struct progress *progress = user;
    const double now = get_time_seconds();
    if (total_count <= 0)
        return;
    const double elapsed = now - progress->start_seconds;
    if (now - progress->newer.seconds > elapsed / 4 && done_count > progress->newer.done_count) {
        progress->older = progress->newer;
        progress->newer = (struct progress_sample){now, done_count};
    }
    const bool completes_bar = progress->bar_is_drawn && done_count >= total_count;
    if (now < progress->next_update_seconds && !completes_bar)
        return;
    progress->next_update_seconds = now + get_update_interval(progress, now);

    const struct short_text text = format_progress(progress, now, done_count, total_count);
    if (progress->on_terminal)
        draw_bar((double)done_count / (double)total_count, text.text);
    else
        print_line(stderr, "After %s: %s", format_duration(elapsed).text, text.text);
    progress->bar_is_drawn = progress->on_terminal;
}

void progress_clear(struct progress *progress)
{
    if (progress->bar_is_drawn)
        fputs(RETURN_AND_ERASE, stderr);
    progress->bar_is_drawn = false;
}
