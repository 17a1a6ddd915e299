#include "src/cli/command.h"
#include "src/cli/summary.h"

static int run_command(halotile_job *job, const char *const *operands, int count)
{
    return halotile_generate(job, operands[0], operands[count - 1]);
}

const struct command generate_command = {
    .name = "generate",
    .synopsis = "random|julia OUT --shape [FRAMESx]ROWSxCOLS",
    .brief = "make an array of any size to try things on",
    .details = "random is uniform in [0, 1). julia holds the escape counts of z^2 + c. The dataset "
               "is /data unless OUT names another.",
    .keywords = "random julia",
    .examples =
        {
            {"Make an array of noise", "generate random noise.h5 --shape 8192x8192 --seed 7"},
            {"Make a Julia set", "generate julia julia.h5 --shape 768x1024 --c -0.8,0.156"},
        },
    .min_operands = 2,
    .max_operands = 2,
    .supports_mpi = true,
    .run = run_command,
    .print_results = print_plan,
    .print_summary = print_run_summary,
};
