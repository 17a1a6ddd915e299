#include "src/cli/command.h"
#include "src/cli/summary.h"

static int run_command(halotile_job *job, const char *const *operands, int count)
{
    return halotile_filter_file(job, operands[0], operands[count - 1]);
}

const struct command filter_command = {
    .name = "filter",
    .synopsis = "IN OUT STEP...",
    .brief = "run steps over an array, a volume, or each frame of a stack",
    .details =
        "Steps run in the order given, in one pass over the file. A[,B[,C]] is one value for "
        "every filtered axis, or one for each; three filter a volume. OUT takes its name only when "
        "it is complete and "
        "verified. After a stop or a crash, the same command resumes.",
    .examples =
        {
            {"Smooth an array", "filter big.h5 smooth.h5 --gaussian 2"},
            {"Take a median, then find fronts, and compress the result",
             "filter sst.nc:/sst fronts.nc --median 3 --gradient 2 --compress gzip"},
            {"Take differences along the rows",
             "filter big.h5 steps.h5 --taps-x -1,0,1 --edge nearest"},
            {"See the plan for a small memory budget",
             "filter big.h5 wide.h5 --box 65 --memory 256M --dry-run"},
        },
    .min_operands = 2,
    .max_operands = 2,
    .supports_mpi = true,
    .run = run_command,
    .print_results = print_plan,
    .print_summary = print_run_summary,
};
