#include "src/cli/parser_guard.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "src/cli/terminal.h"
#include "src/halotile.h"

/* A parser that works reads, writes or allocates. One call that does none of these for this much
 * CPU time is looping. Time spent waiting for a slow file system does not count. */
enum { HANG_TIMEOUT_SECONDS = 10 };

enum { SIGNAL_STACK_BYTES = 256 << 10 };

/* Async-signal-safe. Control characters become '?'. */
static char *append_text(char *cursor, const char *end, const char *text)
{
    for (; *text && cursor < end; text++)
        *cursor++ = (unsigned char)*text < ' ' || *text == '\x7f' ? '?' : *text;
    return cursor;
}

[[noreturn]] static void exit_with_damaged_file(const struct halotile_parser_call *call,
                                                const char *symptom)
{
    const char *const parts[] = {"halotile: ",
                                 call->last_file,
                                 call->is_only_file ? " is damaged: "
                                                    : " or a file opened before it is damaged: ",
                                 call->library,
                                 symptom,
                                 " while reading it"};
    char line[4400], *cursor = line;
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        cursor = append_text(cursor, line + sizeof line - 1, parts[i]);
    *cursor++ = '\n';
    [[maybe_unused]] const ssize_t written_bytes = write(STDERR_FILENO, line, cursor - line);
    _exit(HALOTILE_FAILED);
}

static void handle_crash(int number)
{
    struct halotile_parser_call call;
    if (halotile_get_parser_call(&call) && call.thread_id == syscall(SYS_gettid) && *call.last_file)
        exit_with_damaged_file(&call, " crashed");
    raise(number); /* SA_RESETHAND has restored the default action */
}

void install_parser_crash_handlers(void)
{
    /* A cycle in a file's structures can overflow the stack of the thread that opens it. */
    static char signal_stack[SIGNAL_STACK_BYTES];
    sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof signal_stack}, nullptr);
    const struct sigaction action = {.sa_handler = handle_crash,
                                     .sa_flags = SA_ONSTACK | SA_RESETHAND};
    const int signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++)
        sigaction(signals[i], &action, nullptr);
}

/* Changes whenever the thread reads or writes, or the process faults in a page. */
static uint64_t count_activity(int thread_id)
{
    struct rusage usage = {};
    getrusage(RUSAGE_SELF, &usage);
    uint64_t count = (uint64_t)(usage.ru_minflt + usage.ru_majflt);
    FILE *file = fopen(format_text("/proc/self/task/%d/io", thread_id).text, "re");
    if (!file)
        return count;
    for (char line[64]; fgets(line, sizeof line, file);)
        count += strtoull(line + strcspn(line, " "), nullptr, 10);
    fclose(file);
    return count;
}

void exit_if_parser_hangs(void)
{
    static uint64_t last_number, last_activity;
    static clock_t last_change;
    struct halotile_parser_call call;
    if (!halotile_get_parser_call(&call) || !*call.last_file)
        return;
    const uint64_t activity = count_activity(call.thread_id);
    if (call.number != last_number || activity != last_activity)
        last_change = clock();
    else if (clock() - last_change > HANG_TIMEOUT_SECONDS * CLOCKS_PER_SEC)
        exit_with_damaged_file(&call, " looped without progress");
    last_number = call.number;
    last_activity = activity;
}
