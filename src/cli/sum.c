#include <limits.h>

#include "src/cli/command.h"
#include "src/cli/summary.h"

static int run_command(halotile_job *job, const char *const *operands, int count)
{
    return halotile_sum(job, operands, count - 1, operands[count - 1]);
}

const struct command sum_command = {
    .name = "sum",
    .synopsis = "IN IN... OUT",
    .brief = "add datasets of one shape, element by element",
    .details =
        "An element that is missing in any input is missing in the sum. Even with --force, OUT "
        "replaces only a file that halotile made, so a forgotten OUT destroys no input.",
    .examples =
        {
            {"Add two exposures", "sum a.h5 b.h5 total.h5"},
            {"Subtract one from the other", "sum a.h5 b.h5 difference.h5 --weights 1,-1"},
        },
    .min_operands = 3,
    .max_operands = INT_MAX, /* the library states the limit */
    .supports_mpi = true,
    .run = run_command,
    .print_results = print_plan,
    .print_summary = print_run_summary,
};
