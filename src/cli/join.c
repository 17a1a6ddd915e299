#include "src/cli/command.h"
#include "src/cli/report.h"
#include "src/cli/terminal.h"

static int run_command(halotile_job *job, const char *const *operands, int count)
{
    return halotile_join(job, operands[count - 1]);
}

static void print_summary(const json_t *report)
{
    print_line(stderr, "Joined %s into %s in %s",
               format_count(get_number(report, "shards"), "shard").text,
               get_text(json_object_get(report, "output"), "file"), format_total_time(report).text);
}

const struct command join_command = {
    .name = "join",
    .synopsis = "OUT",
    .brief = "make one file of the shards that --shard I/N wrote",
    .details = "Every shard must be finished, from the same input and recipe. The shards are "
               "removed once OUT is safe on disk, unless it is virtual and so still needs them.",
    .examples =
        {
            {"Do one half of a job", "filter big.h5 whole.h5 --gaussian 2 --shard 0/2"},
            {"Do the other, anywhere", "filter big.h5 whole.h5 --gaussian 2 --shard 1/2"},
            {"Put them together", "join whole.h5"},
        },
    .min_operands = 1,
    .max_operands = 1,
    .run = run_command,
    .print_summary = print_summary,
};
