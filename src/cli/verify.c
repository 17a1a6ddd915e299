#include "src/cli/command.h"
#include "src/cli/report.h"
#include "src/cli/summary.h"
#include "src/cli/terminal.h"

static int run_command(halotile_job *job, const char *const *operands, int count)
{
    return halotile_verify(job, operands[count - 1]);
}

static void print_summary(const json_t *report)
{
    const json_t *output = json_object_get(report, "output");
    print_line(stderr, "%s:%s agrees with its recipe (checked in %s)", get_text(output, "file"),
               get_text(output, "dataset"), format_total_time(report).text);
    print_recipe(stderr, report);
    print_verification(report);
}

const struct command verify_command = {
    .name = "verify",
    .synopsis = "OUT",
    .brief = "check a finished output again, from the recipe stored in it",
    .details = "Regions of OUT are recomputed from the inputs by a plain double-precision "
               "reference. The inputs must be unchanged. A mismatch exits with 3.",
    .examples =
        {
            {"Check sampled regions", "verify smooth.h5"},
            {"Check every element", "verify smooth.h5 --verify all"},
        },
    .min_operands = 1,
    .max_operands = 1,
    .run = run_command,
    .print_summary = print_summary,
};
