#include "io/format.h"

#include <string.h>
#include <strings.h>

#include "io/util/file_set.h"

extern const struct ht_file_format ht_hdf5_format, ht_tiff_format, ht_zarr_format, ht_stack_format;

/* The first is the default. */
static const struct ht_file_format *const formats[] = {&ht_hdf5_format, &ht_tiff_format,
                                                       &ht_zarr_format, &ht_stack_format, nullptr};

/* Other programs choose their reader by these, so a file of the default format must not have one.
 * A format in the table takes precedence. */
static const char foreign_extensions[] =
    "tif tiff btf tf8 gtif gtiff geotiff cog zarr n5 fits fit fts fz mat npy npz pkl pt rds sav "
    "grib grib1 grib2 grb grb1 grb2 gb2 bufr h4 hdf4 he4 he2 "
    "png jpg jpeg jp2 j2k jxl bmp gif webp avif heic exr pbm pgm ppm pnm svg pdf mp4 avi "
    "mov mkv tga czi nd2 lif dm3 dm4 rda rdata dta sqlite safetensors jsonl "
    "nii nrrd nhdr mha mhd dcm mrc mrcs edf cbf vtk vti sgy segy las laz "
    "asc vrt gpkg shp bil bip bsq csv tsv txt json geojson xml html parquet feather arrow xls xlsx "
    "zip gz tgz bz2 xz zst lz4 tar 7z";

const struct ht_file_format *ht_find_input_format(const char *path)
{
    for (auto format = formats + 1; *format; format++)
        if ((*format)->identify_file(path))
            return *format;
    return formats[0];
}

/* Returns the last extension of `path`, before any trailing slashes, and sets its length. */
static const char *find_extension(const char *path, size_t *length)
{
    size_t end = strlen(path);
    while (end > 0 && path[end - 1] == '/')
        end--;
    const char *dot = memrchr(path, '.', end);
    *length = dot ? (size_t)(path + end - dot) - 1 : 0;
    return path + end - *length;
}

static bool contains_word(const char *words, const char *word, size_t length)
{
    for (; *words; words += *words == ' ') {
        const size_t word_length = strcspn(words, " ");
        if (word_length == length && strncasecmp(words, word, length) == 0)
            return true;
        words += word_length;
    }
    return false;
}

int ht_choose_output_format(const char *path, enum ht_format_choice choice,
                            const struct ht_file_format **format, struct ht_error *err)
{
    size_t length;
    const char *extension = find_extension(path, &length);
    const struct ht_file_format *named = nullptr, *chosen = nullptr;
    for (auto row = formats; *row; row++) {
        if ((*row)->output && contains_word((*row)->extensions, extension, length))
            named = *row;
        if ((*row)->output && (*row)->choices >> choice & 1)
            chosen = *row;
    }
    *format = chosen ? chosen : named ? named : formats[0];
    if (!named && contains_word(foreign_extensions, extension, length))
        return ht_fail(err, HT_USAGE,
                       "%s: halotile does not write .%.*s files; name the output .h5, .nc, .tif "
                       "or .zarr",
                       path, (int)length, extension);
    if (named && named != *format)
        return ht_fail(err, HT_USAGE,
                       "%s: --format selects %s, but other programs read a .%.*s file as %s; "
                       "change one of the two",
                       path, (*format)->name, (int)length, extension, named->name);
    return HT_OK;
}

bool ht_is_netcdf_name(const char *path)
{
    size_t length;
    const char *extension = find_extension(path, &length);
    return contains_word("nc nc4 netcdf cdf", extension, length);
}

int ht_input_open(const struct ht_input_spec *spec, struct ht_input **input, struct ht_error *err)
{
    const struct ht_file_format *format = ht_find_input_format(spec->file);
    struct ht_read_options options = spec->options ? *spec->options : (struct ht_read_options){};
    if (spec->axes) {
        options.axis_count = spec->axis_count ? spec->axis_count : 2;
        memcpy(options.axes, spec->axes, (size_t)options.axis_count * sizeof *options.axes);
        memset((void *)options.axis_names, 0, sizeof options.axis_names);
    }
    const int status = format->open_input(
        &(struct ht_input_spec){.file = spec->file, .dataset = spec->dataset, .options = &options},
        input, err);
    if (status == HT_OK)
        (*input)->format = format;
    return status;
}

int ht_input_check_unchanged(const struct ht_input *input, struct ht_error *err)
{
    return ht_file_set_check_unchanged(input->file_set, err);
}

void ht_input_close(struct ht_input *input)
{
    if (input)
        input->format->close_input(input);
}

int ht_describe_file(const char *file, const char *dataset, const struct ht_read_options *options,
                     json_t **datasets, struct ht_error *err)
{
    return ht_find_input_format(file)->describe_file(file, dataset, options, datasets, err);
}

json_t *ht_describe_formats(void)
{
    json_t *description = json_object();
    for (auto format = formats; *format; format++)
        if ((*format)->describe_library)
            json_object_update_new(description, (*format)->describe_library());
    return description;
}
