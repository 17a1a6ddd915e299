#include "io/tiff/series.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/crs/geokeys.h"
#include "io/util/text.h"

int ht_tiff_page_list_append(struct ht_tiff_page_list *list, struct ht_tiff_page page,
                             struct ht_error *err)
{
    if ((list->count & (list->count - 1)) == 0) {
        struct ht_tiff_page *pages =
            reallocarray(list->pages, (size_t)ht_max(2 * list->count, 1), sizeof page);
        if (!pages)
            return ht_fail_out_of_memory(err);
        list->pages = pages;
    }
    list->pages[list->count++] = page;
    return HT_OK;
}

const char *ht_tiff_series_keep(struct ht_tiff_series *series, json_t *value)
{
    return json_array_append_new(series->pool, value) == 0 ? json_string_value(value) : nullptr;
}

struct ht_dimension *ht_tiff_axes_add(struct ht_tiff_axes *axes, char role, int64_t size)
{
    if (size == 1)
        return nullptr;
    axes->pages[axes->count] = (struct ht_dimension){.name = role == 'T'   ? "t"
                                                             : role == 'Z' ? "z"
                                                             : role == 'C' ? "c"
                                                                           : nullptr,
                                                     .role = role,
                                                     .size = size};
    return &axes->pages[axes->count++];
}

int64_t ht_tiff_axes_count_pages(const struct ht_tiff_axes *axes)
{
    int64_t count = 1;
    for (int i = 0; i < axes->count; i++)
        if (__builtin_mul_overflow(count, axes->pages[i].size, &count))
            return INT64_MAX;
    return count;
}

/* Appends the images of a file, and the mask that follows each. */
static int list_pages(struct ht_tiff_series *series, const struct ht_tiff_file *file,
                      struct ht_error *err)
{
    bool has_full_image = false;
    for (int64_t i = 0; i < file->directory_count; i++)
        has_full_image |=
            (file->directories[i].subfile_type & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK)) == 0;
    for (int64_t i = 0; i < (has_full_image ? file->directory_count : 1); i++) {
        const struct ht_tiff_page *page = &file->directories[i];
        const uint32_t type = has_full_image ? page->subfile_type : 0;
        if (type & FILETYPE_REDUCEDIMAGE)
            json_object_set_new(file->tags, "has_overviews", json_true());
        else if (!(type & FILETYPE_MASK))
            ht_tiff_page_list_append(&series->planes, *page, err);
        else if (series->masks.count < series->planes.count)
            ht_tiff_page_list_append(&series->masks, *page, err);
    }
    return ht_get_status(err);
}

/* From 4 GiB ImageJ writes one directory, and all planes after the first. So do MetaMorph and, on
 * request, tifffile. */
static int repeat_last_page(struct ht_tiff_series *series, const struct ht_tiff_file *file,
                            int64_t count, struct ht_error *err)
{
    struct ht_tiff_page page = series->planes.pages[series->planes.count - 1];
    const int64_t start = page.chunks[0].start;
    const int64_t bytes = ht_interval_get_end(page.chunks[page.chunk_count - 1]) - start;
    const int64_t file_bytes = json_integer_value(json_object_get(file->tags, "file_bytes"));
    const bool is_contiguous = page.encoding.compression == COMPRESSION_NONE &&
                               !page.encoding.is_tiled && !page.encoding.has_absent_chunks &&
                               bytes == page.chunk_count * page.chunks[0].count;
    if (!is_contiguous || count > (file_bytes - start) / bytes)
        return ht_fail(err, HT_FAILED,
                       "%s is truncated: its description has %" PRId64
                       " planes, and it holds %" PRId64,
                       file->name, count, is_contiguous ? (file_bytes - start) / bytes : 1);
    for (int64_t i = 1; i < count && ht_get_status(err) == HT_OK; i++) {
        page.data_shift = i * bytes;
        ht_tiff_page_list_append(&series->planes, page, err);
    }
    return ht_get_status(err);
}

/* tifffile describes an array as {"shape": [...], "axes": "..."}. Only its leading axes that index
 * the pages are taken, and only if there are several or they are named. */
static void read_tifffile_shape(struct ht_tiff_series *series, int64_t page_count,
                                struct ht_tiff_axes *axes)
{
    const char *description = ht_json_get_text(series->tags, "description");
    json_t *root =
        description && *description == '{' ? json_loads(description, 0, nullptr) : nullptr;
    const json_t *shape = json_object_get(root, "shape");
    const char *letters = ht_json_get_text(root, "axes");
    const struct ht_tiff_page *page = series->planes.pages;
    const size_t rank = json_array_size(shape), page_rank = 2 + (page->samples > 1);
    for (size_t i = 0; rank < HT_MAX_RANK - 4 && i + page_rank < rank; i++) {
        const char letter = letters && strlen(letters) == rank ? letters[i] : 'Q';
        const bool has_role = letters && strchr("TZC", letter) && !memchr(letters, letter, i);
        ht_tiff_axes_add(axes, has_role ? letter : 0,
                         ht_max(json_integer_value(json_array_get(shape, i)), 1));
    }
    if (ht_tiff_axes_count_pages(axes) != page_count &&
        !(page_count == 1 && json_is_true(json_object_get(root, "truncated"))))
        axes->count = 0;
    if (shape)
        json_object_del(series->tags, "description");
    json_decref(root);
}

static int list_first_file(struct ht_tiff_series *series, bool is_stack, int64_t image,
                           struct ht_tiff_axes *axes, struct ht_error *err)
{
    struct ht_tiff_page_list *planes = &series->planes;
    if (ht_tiff_read_ome(series, is_stack, image, axes, err) != HT_OK || planes->count > 0 ||
        list_pages(series, series->files, err) != HT_OK)
        return ht_get_status(err);
    const struct ht_tiff_file *file = series->files;
    ht_tiff_read_imagej(series, axes);
    if (!json_object_get(series->tags, "kind"))
        read_tifffile_shape(series, planes->count, axes);
    const int64_t stated_count = ht_tiff_axes_count_pages(axes);
    const int64_t count =
        ht_max(stated_count, json_integer_value(json_object_get(file->tags, "plane_count")));
    if (planes->count == 1 && count > 1 && repeat_last_page(series, file, count, err) != HT_OK)
        return HT_FAILED;
    if (planes->count < count)
        return ht_fail(err, HT_FAILED,
                       "%s is truncated: its description has %" PRId64
                       " planes, and it holds %" PRId64,
                       file->name, count, planes->count);
    if (image >= planes->count)
        return ht_fail(err, HT_FAILED, "%s has no image %" PRId64 "; it has %" PRId64 " pages",
                       file->name, image, planes->count);
    if (image >= 0 && series->masks.count == planes->count)
        series->masks = (struct ht_tiff_page_list){
            memmove(series->masks.pages, series->masks.pages + image, sizeof *planes->pages), 1};
    if (image >= 0)
        *planes = (struct ht_tiff_page_list){
            memmove(planes->pages, planes->pages + image, sizeof *planes->pages), 1};
    if (planes->count != stated_count) {
        axes->count = 0;
        ht_tiff_axes_add(axes, 0, planes->count);
    }
    return HT_OK;
}

/* Numbers compare by value, since writers spell them differently. */
static bool have_same_value(const char *a, const char *b, const char *default_text)
{
    long double numbers[2];
    a = a ? a : default_text;
    b = b ? b : default_text;
    if (!ht_parse_exact_number(a, &numbers[0]) || !ht_parse_exact_number(b, &numbers[1]))
        return strcmp(a, b) == 0;
    return numbers[0] == numbers[1] || (isnan(numbers[0]) && isnan(numbers[1]));
}

/* Returns what changes the meaning or the position of stored values and differs, or nullptr. */
static const char *compare_tags(json_t *first, json_t *other, int64_t samples)
{
    static const char *const members[][3] = {{"nodata", "no-data value", ""},
                                             {"scale", "scale", "1"},
                                             {"offset", "offset", "0"},
                                             {"unittype", "unit", ""}};
    for (long sample = 0; sample < samples; sample++)
        for (int i = 0; i < HT_COUNT(members); i++)
            if (!have_same_value(ht_tiff_get_band_text(first, sample, members[i][0]),
                                 ht_tiff_get_band_text(other, sample, members[i][0]),
                                 members[i][2]))
                return members[i][1];
    const json_t *transforms[] = {json_object_get(first, "geotransform"),
                                  json_object_get(other, "geotransform")};
    if ((transforms[0] || transforms[1]) && !json_equal(transforms[0], transforms[1]))
        return "geotransform";
    for (int key = HT_KEY_GEOGRAPHIC_CRS; key <= HT_KEY_PROJECTED_CRS; key += 1024) {
        const json_t *a = ht_geokeys_get(json_object_get(first, "geokeys"), key);
        const json_t *b = ht_geokeys_get(json_object_get(other, "geokeys"), key);
        if (a && b && !json_equal(a, b))
            return "coordinate system";
    }
    return nullptr;
}

/* Each file is a series of its own if it has a description that may reorder or repeat pages. */
static int list_stack_member(struct ht_tiff_series *series, struct ht_tiff_file *file,
                             int64_t expected_count, struct ht_error *err)
{
    struct ht_tiff_series member = {
        .files = file, .file_count = 1, .tags = file->tags, .pool = series->pool};
    struct ht_tiff_axes axes = {};
    const char *description = ht_json_get_text(file->tags, "description");
    const bool is_single = file->directory_count == 1 && expected_count == 1 &&
                           !(description && strncmp(description, "ImageJ=", 7) == 0);
    int status =
        is_single ? list_pages(&member, file, err) : list_first_file(&member, true, -1, &axes, err);
    const char *difference = compare_tags(series->tags, file->tags, file->directories->samples);
    if (status == HT_OK && difference)
        status = ht_fail(err, HT_FAILED, "%s has another %s than %s, so they are not one stack",
                         file->name, difference, series->files->name);
    if (status == HT_OK && member.planes.count != expected_count)
        status = ht_fail(err, HT_FAILED,
                         "the files of a stack differ in shape: %s has %" PRId64
                         " pages, and %s has %" PRId64,
                         file->name, member.planes.count, series->files->name, expected_count);
    for (int64_t i = 0; status == HT_OK && i < member.planes.count; i++)
        status = ht_tiff_page_list_append(&series->planes, member.planes.pages[i], err);
    for (int64_t i = 0; status == HT_OK && i < member.masks.count; i++)
        status = ht_tiff_page_list_append(&series->masks, member.masks.pages[i], err);
    free(member.planes.pages);
    free(member.masks.pages);
    return status;
}

/* A .msk file counts only for a file without a mask of its own. */
static int add_mask_files(struct ht_tiff_series *series, int count, struct ht_error *err)
{
    const bool has_internal_masks = series->masks.count > 0;
    for (int i = 0; !has_internal_masks && i < count; i++) {
        const char *path = ht_json_get_text(series->files[i].tags, "mask_file");
        if (path && ht_tiff_series_add_files(series, &path, 1, err) == HT_OK)
            ht_tiff_page_list_append(&series->masks,
                                     *series->files[series->file_count - 1].directories, err);
    }
    return ht_get_status(err);
}

struct page_text {
    char text[96];
};

static struct page_text describe_page(const struct ht_tiff_page *page)
{
    struct page_text result;
    snprintf(result.text, sizeof result.text, "%" PRId64 "x%" PRId64 "x%" PRId64 " %s",
             page->samples, page->rows, page->cols, ht_dtype_get_name(page->dtype));
    if (page->samples == 1)
        memmove(result.text, result.text + 2, sizeof result.text - 2);
    return result;
}

static const char *get_file_name(const struct ht_tiff_series *series,
                                 const struct ht_tiff_page *page)
{
    const struct ht_tiff_file *file = series->files;
    while (file->directories->file_index != page->file_index)
        file++;
    return file->name;
}

static bool have_same_shape(const struct ht_tiff_page *a, const struct ht_tiff_page *b)
{
    return a->rows == b->rows && a->cols == b->cols && a->samples == b->samples &&
           a->dtype == b->dtype;
}

static int check_shapes(struct ht_tiff_series *series, struct ht_error *err)
{
    const struct ht_tiff_page *first = series->planes.pages, *masks = series->masks.pages;
    const char *name = series->files->name;
    for (const struct ht_tiff_page *page = first; page < first + series->planes.count; page++) {
        if (have_same_shape(page, first))
            continue;
        if (page->file_index != first->file_index)
            return ht_fail(err, HT_FAILED,
                           "the files of a stack differ in shape or dtype: %s is %s, and %s is %s",
                           get_file_name(series, page), describe_page(page).text,
                           get_file_name(series, first), describe_page(first).text);
        series->image_count = series->planes.count;
        return ht_fail(
            err, HT_FAILED,
            "the pages of %s differ in shape or dtype: page %td is %s, and page 0 is %s; name "
            "one, as in %s:/images/0",
            name, page - first, describe_page(page).text, describe_page(first).text, name);
    }
    bool are_masks_valid =
        !masks || (series->masks.count == series->planes.count && masks->rows == first->rows &&
                   masks->cols == first->cols && masks->dtype == HT_U8 &&
                   (masks->samples == 1 || masks->samples == first->samples));
    for (int64_t i = 0; masks && i < series->masks.count; i++)
        are_masks_valid &= have_same_shape(&masks[i], masks);
    return are_masks_valid
               ? HT_OK
               : ht_fail(err, HT_FAILED,
                         "the mask in %s does not match its image in shape, or some pages or files "
                         "have none",
                         get_file_name(series, masks));
}

static void add_dimension(struct ht_tiff_series *series, struct ht_dimension dimension,
                          const char *name, char role, int64_t size)
{
    dimension.name = name;
    dimension.role = role;
    dimension.size = size;
    series->dimensions[series->rank++] = dimension;
}

/* Microscopes state pixel sizes in centimetres; a resolution in inches is a printer's. */
static void set_dimensions(struct ht_tiff_series *series, struct ht_tiff_axes *axes,
                           int stack_count)
{
    const struct ht_tiff_page *page = series->planes.pages;
    const json_t *resolution = json_object_get(series->tags, "resolution");
    const bool is_map = json_object_get(series->tags, "geotransform") != nullptr;
    if (axes->cols.spacing == 0 && !is_map &&
        ht_json_get_real_at(resolution, 2) == RESUNIT_CENTIMETER) {
        axes->cols = (struct ht_dimension){.spacing = 1 / ht_json_get_real_at(resolution, 0),
                                           .units = "centimeter"};
        axes->rows = (struct ht_dimension){.spacing = 1 / ht_json_get_real_at(resolution, 1),
                                           .units = "centimeter"};
    }
    const bool is_plain = page->samples == 1 && axes->count == 0;
    if (stack_count)
        add_dimension(series, (struct ht_dimension){},
                      axes->count ? "file"
                      : !is_map   ? "z"
                      : is_plain  ? "band"
                                  : "file",
                      axes->count || is_map ? 0 : 'Z', stack_count);
    for (int i = 0; i < axes->count; i++) {
        const struct ht_dimension *axis = &axes->pages[i];
        const char *name = axes->count > 1 ? nullptr : page->samples > 1 ? "page" : "band";
        add_dimension(series, *axis, axis->name ? axis->name : name, axis->role, axis->size);
    }
    json_object_set_new(series->tags, "is_paged",
                        json_boolean(series->rank > (stack_count && is_map)));
    json_object_set_new(series->tags, "samples", json_integer(page->samples));
    if (page->samples > 1)
        add_dimension(series, (struct ht_dimension){}, "band", 0, page->samples);
    add_dimension(series, axes->rows, "y", 'Y', page->rows);
    add_dimension(series, axes->cols, "x", 'X', page->cols);
}

/* Other programs copy an output's description into files of another shape, so it is checked. */
static void apply_own_description(struct ht_tiff_series *series, json_t *own)
{
    json_t *list = json_object_get(own, "dimensions");
    const struct ht_tiff_page *page = series->planes.pages;
    const int rank = (int)ht_min_size(json_array_size(list), HT_MAX_RANK + 1);
    struct ht_dimension dimensions[HT_MAX_RANK + 1] = {};
    double plane_count = 1;
    bool is_valid = rank >= 2 && rank <= HT_MAX_RANK, is_interleaved = false;
    for (int i = 0; is_valid && i < rank; i++) {
        struct ht_dimension *dimension = &dimensions[i];
        const char *role = "";
        json_int_t size = 0;
        is_valid =
            json_unpack(json_array_get(list, (size_t)i), "{sI s?s s?s s?F s?F s?s}", "size", &size,
                        "name", &dimension->name, "role", &role, "origin", &dimension->origin,
                        "spacing", &dimension->spacing, "units", &dimension->units) == 0 &&
            size > 0;
        dimension->size = size;
        dimension->role = *role && strchr("XYZTC", *role) ? *role : 0;
        plane_count *= i < rank - 2 ? (double)size : 1;
    }
    for (int64_t i = 0; i < series->planes.count; i++)
        is_interleaved |= page[i].encoding.chunk_samples > 1;
    is_valid = is_valid && dimensions[rank - 2].size == page->rows &&
               dimensions[rank - 1].size == page->cols &&
               plane_count == (double)(series->planes.count * page->samples) &&
               (page->samples == 1 || dimensions[rank - 3].size == page->samples ||
                (series->planes.count == 1 && !is_interleaved &&
                 (!series->masks.count || series->masks.pages->samples == 1)));
    for (int i = 0; is_valid && i < rank; i++)
        if (!dimensions[i].name && rank == series->rank) {
            dimensions[i].name = series->dimensions[i].name;
            dimensions[i].role = series->dimensions[i].role;
        }
    if (is_valid) {
        series->rank = rank;
        memcpy(series->dimensions, dimensions, sizeof series->dimensions);
        json_object_set(series->tags, "own", own);
    }
}

/* Returns the description that an output has of itself, or nullptr. */
static json_t *parse_dataset_name(struct ht_tiff_series *series, const char *dataset)
{
    json_t *domains = json_object_get(series->tags, "domains");
    json_t *own =
        json_loads(ht_json_get_text(json_object_get(domains, HT_TIFF_DOMAIN), "array"), 0, nullptr);
    const char *own_name = ht_json_get_text(own, "dataset");
    const size_t length = strlen(HT_TIFF_IMAGE_PREFIX);
    ht_tiff_series_keep(series, own);
    series->is_own_name = own_name && strcmp(own_name + strspn(own_name, "/"), dataset + 1) == 0;
    if (!series->is_own_name && strncmp(dataset, HT_TIFF_IMAGE_PREFIX, length) == 0 &&
        dataset[length] && !dataset[length + strspn(dataset + length, "0123456789")])
        series->image = strtoll(dataset + length, nullptr, 10);
    return own;
}

int ht_tiff_series_open(struct ht_tiff_series *series, const char *const *names, int count,
                        bool is_stack, const char *dataset, struct ht_error *err)
{
    struct ht_tiff_axes axes = {};
    series->image = -1;
    series->pool = json_array();
    if (ht_tiff_series_add_files(series, names, count, err) != HT_OK)
        return ht_get_status(err);
    series->tags = series->files->tags;
    json_t *own = is_stack ? nullptr : parse_dataset_name(series, dataset);
    int status = list_first_file(series, is_stack, series->image, &axes, err);
    const int64_t member_page_count = series->planes.count;
    for (int i = 1; status == HT_OK && i < count; i++)
        status = list_stack_member(series, &series->files[i], member_page_count, err);
    if (status == HT_OK)
        status = add_mask_files(series, count, err);
    if (status == HT_OK)
        status = check_shapes(series, err);
    if (status != HT_OK)
        return status;
    if (series->masks.count > 0)
        json_object_set_new(series->tags, "has_one_mask",
                            json_boolean(series->masks.count * series->masks.pages->samples == 1));
    set_dimensions(series, &axes, is_stack ? count : 0);
    apply_own_description(series, own);
    return HT_OK;
}

void ht_tiff_series_release(struct ht_tiff_series *series)
{
    for (struct ht_tiff_file *file = series->files;
         file && file < series->files + series->file_count; file++) {
        for (int64_t i = 0; i < file->directory_count; i++)
            free(file->directories[i].chunks);
        free(file->directories);
        json_decref(file->tags);
    }
    free(series->files);
    free(series->planes.pages);
    free(series->masks.pages);
    ht_file_set_clear(&series->file_set);
    json_decref(series->pool);
}
