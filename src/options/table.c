#include "src/options/table.h"

#include <float.h>
#include <string.h>

#include "io/image/image.h"
#include "kernels/graph/gaussian.h"
#include "src/options/expression.h"

enum { MAX_THREAD_COUNT = 1024 };

static bool has_any_step(const struct ht_graph_spec *graph)
{
    return graph->step_count > 0;
}

static bool has_expression(const struct ht_graph_spec *graph)
{
    return ht_spec_has_step(graph, HT_STEP_BIT(EXPR));
}

static bool has_given_weights(const struct ht_graph_spec *graph)
{
    return ht_spec_has_step(graph, HT_STEP_BIT(TAPS) | HT_STEP_BIT(MASK) | HT_STEP_BIT(MAX_MASK));
}

static bool has_gaussian_step(const struct ht_graph_spec *graph)
{
    return ht_spec_has_step(graph, HT_STEP_BIT(GAUSSIAN));
}

static bool has_gaussian_derivative(const struct ht_graph_spec *graph)
{
    return ht_spec_has_step(graph, HT_STEP_BIT(GRADIENT) | HT_STEP_BIT(LAPLACIAN)) ||
           (has_gaussian_step(graph) &&
            graph->order[HT_Z] + graph->order[HT_Y] + graph->order[HT_X] > 0);
}

bool ht_has_derivative(const struct ht_graph_spec *graph)
{
    return has_gaussian_derivative(graph) ||
           ht_spec_has_step(graph, HT_STEP_BIT(SOBEL) | HT_TERRAIN_STEPS);
}

static bool has_sigma(const struct ht_graph_spec *graph)
{
    return has_gaussian_derivative(graph) ||
           ht_spec_has_step(graph, HT_STEP_BIT(GAUSSIAN) | HT_STEP_BIT(HIGHPASS) |
                                       HT_STEP_BIT(SHARPEN) | HT_STEP_BIT(FILL_MISSING));
}

static bool has_sigma_without_radius(const struct ht_graph_spec *graph)
{
    return has_sigma(graph) && !graph->has_radius;
}

static bool has_window(const struct ht_graph_spec *graph)
{
    return ht_spec_has_step(graph, ~(HT_STEP_BIT(EXPR) | HT_STEP_BIT(BIN) | HT_STEP_BIT(REDUCE)));
}

static bool has_footprint(const struct ht_graph_spec *graph)
{
    return ht_spec_has_step(graph, HT_FOOTPRINT_STEPS);
}

static bool has_hillshade(const struct ht_graph_spec *graph)
{
    return ht_spec_has_step(graph, HT_STEP_BIT(HILLSHADE));
}

static bool combines_inputs(const struct ht_graph_spec *graph)
{
    return graph->source_kind == HT_SOURCE_SUM || has_expression(graph);
}

static bool is_random(const struct ht_graph_spec *graph)
{
    return graph->source_kind == HT_SOURCE_RANDOM;
}

static bool is_julia(const struct ht_graph_spec *graph)
{
    return graph->source_kind == HT_SOURCE_JULIA;
}

#define SIGMA_STEPS "--gaussian, --gradient, --laplacian, --highpass, --sharpen or --fill-missing"
#define GAUSSIAN_DERIVATIVES "--gradient, --laplacian, or --gaussian with --order"
#define CALCULATORS "filter sum generate"
#define WRITERS CALCULATORS " convert"
#define STREAMERS WRITERS " preview"
#define READERS "filter sum convert preview info"

/* A parser for one of the structs in the settings, or for the settings themselves. */
#define PARSER(member, parser) .parse = (parser), .offset = offsetof(struct ht_settings, member)
/* A member whose type selects the parser. */
#define MEMBER(member)                                      \
    PARSER(member, _Generic(&(struct ht_settings){}.member, \
               bool *: ht_parse_bool,                       \
               const char **: ht_parse_string,              \
               int *: ht_parse_int,                         \
               int64_t *: ht_parse_int64,                   \
               int (*)[HT_LIST_LENGTH]: ht_parse_int_list))
#define REQUIRES(predicate, text)                 \
    .requirement = &(const struct ht_requirement) \
    {                                             \
        predicate, text                           \
    }

#define OPTION(name, value, commands, help, ...) \
    {.usage = {name, value, commands, help, false}, __VA_ARGS__}
#define RECIPE_OPTION(...) OPTION(__VA_ARGS__, .flags = HT_OPTION_IN_RECIPE)
#define LIST_OPTION(...) OPTION(__VA_ARGS__, .flags = HT_OPTION_IN_RECIPE | HT_OPTION_PER_AXIS)
#define FILE_OPTION(...) OPTION(__VA_ARGS__, .flags = HT_OPTION_FILES_ONLY)
#define STEP(name, value, kind, parser, help, ...) \
    {.usage = {name, value, "filter", help, true}, \
     .step_kind = HT_STEP_##kind,                  \
     PARSER(graph, parser),                        \
     __VA_ARGS__}
#define SIGMA_STEP(name, kind, help)                                                        \
    STEP(name, "S[,S[,S]]", kind, ht_parse_sized_step, help, .bounds = {0, DBL_MAX, false}, \
         .flags = HT_OPTION_PER_AXIS)
#define PREFIXED_WINDOW_STEP(name, prefix, kind, parser, help)                             \
    STEP(name, prefix "N[,N[,N]]", kind, parser, help, .bounds = {1, HT_MAX_WINDOW, true}, \
         .flags = HT_OPTION_PER_AXIS)
#define WINDOW_STEP(name, kind, help) \
    PREFIXED_WINDOW_STEP(name, "", kind, ht_parse_sized_step, help)
#define TERRAIN_STEP(name, kind, help) STEP(name, nullptr, kind, ht_parse_plain_step, help)
#define TAPS_STEP(name, help)                                                           \
    STEP(name, "W,W,...|@FILE", TAPS, ht_parse_taps, help, .bounds.max = HT_MAX_WINDOW, \
         .flags = HT_OPTION_WEIGHTS)
#define MASK_STEP(name, kind, help)                                          \
    STEP(name, "FILE", kind, ht_parse_mask, help, .bounds.max = HT_MAX_MASK, \
         .flags = HT_OPTION_WEIGHTS)

static const struct ht_option options[] = {
    SIGMA_STEP("gaussian", GAUSSIAN, "Gaussian blur with sigma S; 0 leaves an axis alone"),
    WINDOW_STEP("box", BOX, "mean over a window of N elements"),
    TAPS_STEP("taps", "convolve every filtered axis with these weights"),
    TAPS_STEP("taps-z", "convolve across the frames of a volume"),
    TAPS_STEP("taps-y", "convolve down the columns"),
    TAPS_STEP("taps-x", "convolve along the rows"),
    MASK_STEP("mask", MASK, "convolve with a text table, or a FILE:/dataset of 2 or 3 axes"),
    STEP("sobel", "z|y|x", SOBEL, ht_parse_sobel, "Sobel derivative along an axis"),
    SIGMA_STEP("gradient", GRADIENT, "gradient magnitude at sigma S"),
    SIGMA_STEP("laplacian", LAPLACIAN, "sum of second derivatives at sigma S"),
    SIGMA_STEP("highpass", HIGHPASS, "the input minus its Gaussian blur"),
    STEP("sharpen", "S,AMOUNT", SHARPEN, ht_parse_sharpen,
         "the input plus AMOUNT times its high-pass"),
    WINDOW_STEP("min", MIN, "minimum of a window"),
    WINDOW_STEP("max", MAX, "maximum of a window"),
    MASK_STEP("max-mask", MAX_MASK, "maximum of weight times element under a mask"),
    WINDOW_STEP("median", MEDIAN, "median of a window"),
    PREFIXED_WINDOW_STEP("percentile", "P:", PERCENTILE, ht_parse_percentile,
                         "percentile P of a window"),
    WINDOW_STEP("std", STD, "population standard deviation of a window"),
    WINDOW_STEP("open", OPEN, "grey opening: a minimum, then a maximum"),
    WINDOW_STEP("close", CLOSE, "grey closing: a maximum, then a minimum"),
    WINDOW_STEP("tophat", TOPHAT, "the input minus its opening"),
    PREFIXED_WINDOW_STEP("despike", "T:", DESPIKE, ht_parse_despike,
                         "the median, where an element differs from it by more than T"),
    SIGMA_STEP("fill-missing", FILL_MISSING,
               "give missing elements the Gaussian mean of valid ones"),
    TERRAIN_STEP("slope", SLOPE, "slope of a terrain, in degrees"),
    TERRAIN_STEP("aspect", ASPECT, "downhill direction, in degrees clockwise from north"),
    TERRAIN_STEP("hillshade", HILLSHADE, "illumination of a terrain, from 0 to 1"),
    STEP("bin", "N[,N[,N]][:METHOD]", BIN, ht_parse_bin,
         "one element for each block: mean (default), sum, min, max, median or mode",
         .bounds = {1, 1 << 20, true}, .flags = HT_OPTION_PER_AXIS),
    {.usage = {"expr", "TEXT", "filter", "an expression of x and named inputs, in Python's syntax",
               true},
     .step_kind = HT_STEP_EXPR,
     .parse = ht_parse_expression},
    STEP("reduce", "METHOD[:AXIS]", REDUCE, ht_parse_reduce,
         "remove an axis (the first): mean, sum, min, max, std, median or count",
         .flags = HT_OPTION_FILES_ONLY),

    LIST_OPTION("edge", "M[,M[,M]]", "filter",
                "reflect (default), mirror, nearest, wrap, odd, zero or constant=V",
                PARSER(graph, ht_parse_edge), REQUIRES(has_window, "a step with a window"),
                .default_text = "reflect"),
    RECIPE_OPTION("missing", "skip|spread|fill", "filter",
                  "leave missing values out (default), propagate them, or fill them in",
                  PARSER(graph, ht_parse_missing), REQUIRES(has_any_step, "a step"),
                  .default_text = "skip"),
    RECIPE_OPTION("correlate", nullptr, "filter", "do not flip taps and masks",
                  MEMBER(graph.correlate), REQUIRES(has_given_weights, "--taps or --mask")),
    RECIPE_OPTION("truncate", "T", "filter", "truncate Gaussians at T sigmas (4)",
                  PARSER(graph, ht_parse_truncate), .bounds = {0, DBL_MAX, false},
                  REQUIRES(has_sigma_without_radius, SIGMA_STEPS ", and no --radius"),
                  .default_text = "4"),
    LIST_OPTION("radius", "R[,R[,R]]", "filter", "truncate Gaussians at R elements instead",
                PARSER(graph, ht_parse_radius), .bounds = {0, HT_MAX_RADIUS, true},
                REQUIRES(has_sigma, SIGMA_STEPS)),
    LIST_OPTION("order", "N[,N[,N]]", "filter", "the derivative that --gaussian takes (0)",
                MEMBER(graph.order), .bounds = {0, HT_MAX_ORDER, true},
                REQUIRES(has_gaussian_step, "--gaussian"), .default_text = "0"),
    RECIPE_OPTION("derivative-taps", "exact|scipy", "filter",
                  "exact on ramps and parabolas (default), or sampled as scipy's are",
                  PARSER(graph, ht_parse_derivative_taps),
                  REQUIRES(has_gaussian_derivative, GAUSSIAN_DERIVATIVES), .default_text = "exact"),
    LIST_OPTION("spacing", "auto|D[,D[,D]]", "filter",
                "the signed grid step, for derivatives (1) and terrain (auto)",
                PARSER(graph, ht_parse_spacing), .bounds = {-DBL_MAX, DBL_MAX, false},
                REQUIRES(ht_has_derivative, "a terrain step, --sobel, " GAUSSIAN_DERIVATIVES),
                .default_text = "1"),
    LIST_OPTION("origin", "N[,N[,N]]", "filter", "shift every window, as scipy does (0)",
                MEMBER(graph.origin), .bounds = {-HT_MAX_RADIUS, HT_MAX_RADIUS, true},
                REQUIRES(has_window, "a step with a window"), .default_text = "0"),
    OPTION("footprint", "box|disk|FILE", "filter", "the shape of every window (box)",
           PARSER(graph, ht_parse_footprint), .bounds.max = HT_MAX_WINDOW,
           .flags = HT_OPTION_IN_RECIPE | HT_OPTION_WEIGHTS,
           REQUIRES(has_footprint, "--box, --min, --max, --median, --percentile, --std, --open, "
                                   "--close, --tophat or --despike"),
           .default_text = "box"),
    RECIPE_OPTION("light", "AZIMUTH,ALTITUDE", "filter",
                  "the direction of the light, in degrees (315,45)", PARSER(graph, ht_parse_light),
                  REQUIRES(has_hillshade, "--hillshade"), .default_text = "315,45"),
    OPTION("region", "A:B[,A:B...]", "filter convert preview", "only these slices of the last axes",
           .parse = ht_parse_region, .flags = HT_OPTION_IN_RECIPE),
    OPTION("input", "NAME=FILE[:/dataset]", "filter", "another array for --expr; may repeat",
           .parse = ht_parse_named_input, .flags = HT_OPTION_ACCUMULATES | HT_OPTION_FILES_ONLY,
           REQUIRES(has_expression, "--expr")),
    FILE_OPTION("variables", "A,B|all", "filter convert",
                "process each of these variables into one output", MEMBER(variables)),
    RECIPE_OPTION("axes", "A[,B[,C]]", "filter preview info",
                  "the filtered axes, by index or name (the spatial ones, else the last two)",
                  .parse = ht_parse_axes),
    OPTION("weights", "W,W,...|@FILE", "sum", "a factor for each input (all 1)",
           PARSER(graph, ht_parse_sum_weights), .bounds.max = HT_MAX_INPUTS,
           .flags = HT_OPTION_IN_RECIPE | HT_OPTION_WEIGHTS),
    OPTION("ignore-grid", nullptr, "filter sum",
           "combine inputs by index, though their coordinates or units differ",
           MEMBER(ignores_grid), .flags = HT_OPTION_FILES_ONLY,
           REQUIRES(combines_inputs, "--expr")),
    RECIPE_OPTION("shape", "[FRAMESx]ROWSxCOLS", "generate bench", "the shape of the array",
                  .parse = ht_parse_shape),
    RECIPE_OPTION("seed", "N", "generate", "the seed of the random pattern (0)",
                  PARSER(graph, ht_parse_seed), REQUIRES(is_random, "the pattern random"),
                  .default_text = "0"),
    RECIPE_OPTION("c", "RE,IM", "generate", "the constant of the Julia set (-0.8,0.156)",
                  PARSER(graph, ht_parse_julia_constant), REQUIRES(is_julia, "the pattern julia"),
                  .default_text = "-0.8,0.156"),
    OPTION("nodata", "V[,V...]|none", READERS,
           "more stored values that mean missing; none ignores the file's own",
           PARSER(read, ht_parse_nodata), .flags = HT_OPTION_IN_RECIPE | HT_OPTION_ACCUMULATES),
    RECIPE_OPTION("packing", "SCALE[,OFFSET]|none", READERS,
                  "read stored x SCALE + OFFSET; none reads plain numbers",
                  PARSER(read, ht_parse_packing)),
    OPTION("convention", "NAME", READERS,
           "how to interpret attributes: auto (default), cf, or a convention's name",
           PARSER(read, ht_parse_convention), .flags = HT_OPTION_IN_RECIPE | HT_OPTION_FILES_ONLY),
    RECIPE_OPTION("dtype", "TYPE", CALCULATORS,
                  "output type: float16 to float64, or uint8 to int64, rounded and clamped",
                  PARSER(graph, ht_parse_dtype)),
    RECIPE_OPTION("pack", "SCALE[,OFFSET]", CALCULATORS,
                  "pack an integer output (as the input is packed)", PARSER(graph, ht_parse_pack)),
    RECIPE_OPTION("units", "TEXT", CALCULATORS, "the units attribute of the output", MEMBER(units)),
    RECIPE_OPTION("fill-value", "V", "filter sum", "what marks missing values in integer output",
                  PARSER(graph, ht_parse_fill_value)),

    FILE_OPTION("compress", "CODEC", WRITERS,
                "none (default), gzip[:LEVEL], zstd[:LEVEL], lz4, lzw or blosc[:LEVEL]",
                PARSER(write, ht_parse_compression)),
    FILE_OPTION("chunks", "RxC|AxBxC...", WRITERS, "the output's chunks (512x512 when compressed)",
                PARSER(write, ht_parse_chunks)),
    FILE_OPTION("format", "hdf5|tiff|cog|zarr2|zarr3", WRITERS " join",
                "the output's format (by its name)", PARSER(write, ht_parse_format)),
    FILE_OPTION("pyramid", nullptr, WRITERS,
                "add halved levels: TIFF overviews or OME-Zarr multiscales",
                MEMBER(write.has_pyramid)),
    FILE_OPTION("force", nullptr, STREAMERS " join", "replace an existing output",
                MEMBER(write.force)),
    FILE_OPTION("no-sync", nullptr, STREAMERS " join", "do not wait for the disk",
                MEMBER(write.no_sync)),
    FILE_OPTION("no-resume", nullptr, WRITERS, "ignore a stopped run's checkpoint, and save none",
                MEMBER(write.no_resume)),
    FILE_OPTION("shard", "I/N", WRITERS, "do part I of N, from 0, for a later join",
                PARSER(write, ht_parse_shard)),
    OPTION("virtual", nullptr, "join", "keep the shards, and join them as a virtual dataset",
           MEMBER(write.as_virtual)),
    OPTION("input-path", "PATH", "verify",
           "a moved input, or a directory that holds it; may repeat",
           .flags = HT_OPTION_ACCUMULATES),

    OPTION("size", "PIXELS", "preview", "the image's longer side (the region's, up to 1024)",
           MEMBER(preview.size), .bounds = {1, HT_MAX_IMAGE_SIDE, true}),
    OPTION("frame", "N", "preview", "which frame of a stack (0)", MEMBER(preview.frame),
           .bounds = {0, 0x1p53, true}),
    OPTION("colors", "aurora|heat|gray|diverging", "preview", "the colour map",
           MEMBER(preview.colors)),
    OPTION("range", "LO,HI", "preview", "the values at the ends of the colour map",
           MEMBER(preview.range)),
    OPTION("slice", "AXIS=N[,AXIS=N...]", "preview",
           "show index N of these axes, by number or name", MEMBER(preview.slice)),
    OPTION("log", nullptr, "preview", "a logarithmic colour scale", MEMBER(preview.is_logarithmic)),
    OPTION("colorbar", nullptr, "preview", "add a colour bar", MEMBER(preview.has_colorbar)),
    OPTION("ticks", nullptr, "preview", "add axis ticks, in coordinates if there are any",
           MEMBER(preview.has_ticks)),
    OPTION("title", "TEXT", "preview", "add a title", MEMBER(preview.title)),
    OPTION("as-stored", nullptr, "preview", "draw row 0 at the top, instead of north",
           MEMBER(preview.keeps_orientation)),

    OPTION("devices", "LIST", STREAMERS " bench",
           "auto (default), cpu, cuda, or a list such as cuda:0,cuda:1,cpu",
           PARSER(run, ht_parse_devices), .flags = HT_OPTION_RESOURCE | HT_OPTION_HOST_ONLY),
    OPTION("threads", "N", STREAMERS " verify join bench",
           "host threads (the cores this process was given)", MEMBER(run.thread_count),
           .bounds = {1, MAX_THREAD_COUNT, true}, .flags = HT_OPTION_RESOURCE),
    OPTION("memory", "SIZE", STREAMERS " verify join",
           "bound on host memory beyond a base of 64M, as 256M or 4G", .parse = ht_parse_memory,
           .flags = HT_OPTION_RESOURCE),
    OPTION("band-rows", "N", STREAMERS, "rows in a band (planned)", MEMBER(run.band_rows),
           .bounds = {1, 1e12, true}, .flags = HT_OPTION_RESOURCE | HT_OPTION_HOST_ONLY),
    OPTION("verify", "N|all", STREAMERS " verify join",
           "regions to check end to end; 0 turns every check off", PARSER(run, ht_parse_verify),
           .flags = HT_OPTION_RESOURCE),
    FILE_OPTION("dry-run", nullptr, WRITERS, "print the plan and do nothing", MEMBER(dry_run)),
    FILE_OPTION("report", "FILE", STREAMERS " verify join bench info", "write the report as JSON",
                MEMBER(report_file)),
    OPTION("trace", "FILE", STREAMERS, "write a timeline that Perfetto opens", MEMBER(trace_file),
           .flags = HT_OPTION_HOST_ONLY),
};

const struct halotile_option *halotile_option(int index)
{
    return index >= 0 && index < HT_COUNT(options) ? &options[index].usage : nullptr;
}

const struct ht_option *ht_find_option(const char *name)
{
    for (int i = 0; name && i < HT_COUNT(options); i++)
        if (strcmp(name, options[i].usage.name) == 0)
            return &options[i];
    return nullptr;
}
