#include "src/cli/command.h"
#include "src/cli/summary.h"

static int run_command(halotile_job *job, const char *const *operands, int count)
{
    return halotile_convert(job, operands[0], operands[count - 1]);
}

const struct command convert_command = {
    .name = "convert",
    .synopsis = "IN OUT",
    .brief = "change an array's file format, chunks or codec",
    .details = "Stored values, their type, packing and nodata values are kept, and so are "
               "coordinates and georeferencing. A netCDF file or a Zarr group is converted with "
               "all its variables. The summary names whatever the output's format cannot carry.",
    .examples =
        {
            {"Rechunk frames into time series",
             "convert stack.h5 series.zarr --chunks 4x16x16 --compress zstd"},
            {"Make a cloud-optimized GeoTIFF", "convert terrain.h5 terrain.tif --format cog"},
            {"Make netCDF of it again", "convert terrain.tif terrain.nc"},
        },
    .min_operands = 2,
    .max_operands = 2,
    .supports_mpi = true,
    .run = run_command,
    .print_results = print_plan,
    .print_summary = print_run_summary,
};
