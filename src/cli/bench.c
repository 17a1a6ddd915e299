#include "src/cli/command.h"
#include "src/cli/report.h"
#include "src/cli/table.h"
#include "src/cli/terminal.h"

enum { TIMING_DIGITS = 4 };

static int run_command(halotile_job *job, const char *const *operands, int count)
{
    return halotile_bench(job, count ? operands[0] : nullptr);
}

static void print_results(const json_t *report)
{
    size_t index;
    const json_t *study;
    json_array_foreach (json_object_get(report, "studies"), index, study) {
        if (index)
            putchar('\n');
        print_line(stdout, "%s: %s", get_text(study, "name"), get_text(study, "title"));
        if (*get_text(study, "note"))
            print_line(stdout, "(%s)", get_text(study, "note"));
        if (json_array_size(json_object_get(study, "rows")))
            print_table(json_object_get(study, "columns"), json_object_get(study, "rows"),
                        TIMING_DIGITS);
    }
}

const struct command bench_command = {
    .name = "bench",
    .synopsis = "[convolution|blocks|blur|addition|volume]",
    .brief = "time the kernel designs against each other",
    .details =
        "With no study named, it runs them all. Each variant is checked against the reference "
        "before it is timed, and GPU times leave out transfers.",
    .keywords = "convolution blocks blur addition volume",
    .examples = {{"Compare three ways to blur on the CPU", "bench blur --shape 2048x2048"}},
    .max_operands = 1,
    .run = run_command,
    .print_results = print_results,
};
