#include "src/cli/program.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

#include "src/cli/help.h"
#include "src/cli/parser_guard.h"
#include "src/cli/signals.h"

enum { STATUS_STOPPED_WITHOUT_PROGRESS = 76 };

static int print_error(int status, const char *message)
{
    print_line(stderr, "halotile: %s", message);
    return status;
}

/* The library returns HALOTILE_STOPPED either way, but a batch script must requeue only after
 * progress. */
static int get_exit_status(const halotile_job *job, int status)
{
    return status == HALOTILE_STOPPED && !halotile_saved_progress(job)
               ? STATUS_STOPPED_WITHOUT_PROGRESS
               : status;
}

static void exit_after_timeout(void *user)
{
    struct program *program = user;
    /* A launcher returns the highest status of its ranks, so only rank 0 reports a lack of
     * progress. */
    const int status =
        program->is_silent ? HALOTILE_STOPPED : get_exit_status(program->job, HALOTILE_STOPPED);
    progress_clear(&program->progress);
    if (program->is_silent)
        usleep(400 *
               1000); /* once a rank exits, the launcher kills rank 0, which must print first */
    else
        print_error(status, status == HALOTILE_STOPPED
                                ? "stopped before the end; run the same command again to resume"
                                : "stopped before the end, with no new work saved");
    _exit(status);
}

void program_init(struct program *program, int argc, char **argv)
{
    /* Each of CUDA's default eight work queues adds to its start and its end. */
    setenv("CUDA_DEVICE_MAX_CONNECTIONS", "1", false);
    terminal_init();
    program->job = halotile_new();
    if (!program->job || !parse_arguments(argc, argv, program->job, &program->request))
        program_exit(print_error(HALOTILE_FAILED, "out of memory"));
    program->is_silent = false;
    progress_start(&program->progress);
    install_parser_crash_handlers();
    if (!install_stop_handlers(program->job, exit_after_timeout, program))
        program_exit(
            print_error(HALOTILE_FAILED, "cannot start a thread; raise the limit with ulimit -u"));
    if (!program->request.given[OPTION_QUIET])
        halotile_on_progress(program->job, progress_update, &program->progress);
}

static int run_request(const struct request *request, halotile_job *job)
{
    if (request->given[OPTION_HELP] || request->given[OPTION_VERSION])
        return HALOTILE_OK;
    if (*request->usage_error.text)
        return HALOTILE_USAGE;
    return request->command->run(job, request->operands, request->operand_count);
}

int program_run(struct program *program)
{
    const int status = run_request(&program->request, program->job);
    disable_timeouts();
    return status;
}

static int print_requested_help(const struct request *request)
{
    if (!request->help_format)
        print_help(request->command);
    else if (strcmp(request->help_format, "man") == 0)
        print_man_page();
    else if (strcmp(request->help_format, "bash") == 0)
        print_bash_completion();
    else
        return print_error(HALOTILE_USAGE, "--help takes no value, or else man or bash");
    return HALOTILE_OK;
}

static int print_usage_error(const struct request *request)
{
    const struct command *command = request->command;
    print_line(stderr, "halotile: %s; see 'halotile %s%s--help'", request->usage_error.text,
               command ? command->name : "", command ? " " : "");
    return HALOTILE_USAGE;
}

static int flush_results(void)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return HALOTILE_OK;
    if (errno == EPIPE) /* as under `| head`: the reader closed the pipe */
        return HALOTILE_FAILED;
    return print_error(HALOTILE_FAILED,
                       format_text("cannot write to stdout: %s", strerror(errno)).text);
}

static int print_report(const struct request *request, const char *text)
{
    const struct command *command = request->command;
    json_t *report = json_loads(text, JSON_ALLOW_NUL, nullptr);
    if (!report)
        return print_error(HALOTILE_FAILED,
                           "the run succeeded, but no memory was left for its report");
    if (request->given[OPTION_JSON]) {
        json_dumpf(report, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII);
        putchar('\n');
    } else if (command->print_results) {
        command->print_results(report);
    }
    const int status = flush_results();
    if (status == HALOTILE_OK && command->print_summary && !request->given[OPTION_QUIET])
        command->print_summary(report);
    json_decref(report);
    return status;
}

int program_print(struct program *program, int status)
{
    const struct request *request = &program->request;
    progress_clear(&program->progress);
    if (request->given[OPTION_HELP])
        status = print_requested_help(request);
    else if (request->given[OPTION_VERSION])
        printf("halotile %s\n", halotile_version());
    else if (*request->usage_error.text)
        return print_usage_error(request);
    else if (status != HALOTILE_OK)
        return print_error(get_exit_status(program->job, status), halotile_message(program->job));
    else
        return print_report(request, halotile_report(program->job));
    return status == HALOTILE_OK ? flush_results() : status;
}

void program_exit(int status)
{
    fflush(stderr);
#ifdef __SANITIZE_ADDRESS__
    __lsan_do_leak_check();
#endif
    _exit(status);
}
