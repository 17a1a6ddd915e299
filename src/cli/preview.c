#include "src/cli/command.h"
#include "src/cli/report.h"
#include "src/cli/summary.h"

static int run_command(halotile_job *job, const char *const *operands, int count)
{
    return halotile_preview(job, operands[0], operands[count - 1]);
}

static void print_summary(const json_t *report)
{
    const json_t *output = json_object_get(report, "output");
    const json_t *range = json_object_get(report, "range");
    print_line(stderr, "Wrote %s (%.0f wide, %.0f high) in %s", get_text(output, "file"),
               get_number(output, "width"), get_number(output, "height"),
               format_total_time(report).text);
    print_inputs(stderr, report);
    if (get_number(report, "frames") > 1)
        print_field(stderr, "frame", "%.0f of %.0f, counting from 0; --frame picks another",
                    get_number(report, "frame"), get_number(report, "frames"));
    const char *const changes[] = {"transposed", "rows_reversed", "columns_reversed"};
    bool is_reoriented = false;
    for (size_t i = 0; i < sizeof changes / sizeof *changes; i++)
        is_reoriented |= json_is_true(json_object_get(report, changes[i]));
    if (is_reoriented)
        print_field(stderr, "order", "north up and east right; --as-stored puts row 0 at the top");
    print_field(stderr, "colors", "%s%s from %.7g to %.7g", get_text(report, "colors"),
                json_is_true(json_object_get(report, "log")) ? ", logarithmic," : "",
                json_number_value(json_array_get(range, 0)),
                json_number_value(json_array_get(range, 1)));
    if (json_object_get(report, "likely_nodata"))
        print_field(stderr, "hint",
                    "that range ends at the type's limit; for gaps, add --nodata %s",
                    get_text(report, "likely_nodata"));
    if (get_number(report, "missing_pixels") > 0)
        print_field(stderr, "missing", "%s",
                    format_count(get_number(report, "missing_pixels"), "pixel").text);
}

const struct command preview_command = {
    .name = "preview",
    .synopsis = "IN PICTURE.png|PICTURE.bmp",
    .brief = "draw an array or a frame of any size",
    .details = "Each pixel is the mean of the valid elements under it. A map has north at the top, "
               "and any other array row 0. "
               "Colours span the pixels' 1st to 99th percentile unless --range says otherwise. "
               "Pixels with no valid element have a colour of their own.",
    .examples =
        {
            {"Look at a whole array", "preview big.h5 big.png"},
            {"Enlarge a corner of one frame",
             "preview stack.h5 corner.png --frame 2 --region 0:64,0:64 --size 512 --colors gray"},
            {"Label a slice across the frames",
             "preview stack.h5 side.png --slice 1=32 --ticks --colorbar --title Side"},
        },
    .min_operands = 2,
    .max_operands = 2,
    .run = run_command,
    .print_summary = print_summary,
};
