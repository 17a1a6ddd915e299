#include "io/hdf5/read/lookup.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/conventions/names.h"
#include "io/hdf5/base/attribute.h"
#include "io/hdf5/base/catalog.h"
#include "io/hdf5/read/tree.h"

/* A bare file name means the only dataset of the first of these kinds that the file has. */
enum dataset_kind { MATRIX, NON_NUMERIC_MATRIX, VECTOR, OTHER, COORDINATE, KIND_COUNT };

struct scan {
    hid_t file;
    bool needs_only_matrices;
    json_t *paths[KIND_COUNT];
    char *output; /* the first dataset that has a recipe, or nullptr */
};

static int count_long_axes(const struct ht_hdf5_dataset *dataset)
{
    int count = 0;
    for (int axis = 0; axis < dataset->rank; axis++)
        count += dataset->dims[axis] > 1;
    return count;
}

static enum dataset_kind classify_dataset(hid_t file, const char *path,
                                          enum dataset_kind if_unopened)
{
    struct ht_hdf5_dataset dataset;
    if (!ht_hdf5_dataset_open(&dataset, file, path))
        return if_unopened;
    /* MATLAB gives two axes even to its scalars and vectors. */
    const int rank = ht_hdf5_has_attribute(dataset.id, "MATLAB_class") ? count_long_axes(&dataset)
                                                                       : dataset.rank;
    const char *class = dataset.non_numeric_class;
    ht_hdf5_dataset_close(&dataset);
    if (class)
        return rank >= 2 && !strstr(class, "strings") ? NON_NUMERIC_MATRIX : OTHER;
    return rank >= 2 ? MATRIX : rank == 1 ? VECTOR : OTHER;
}

/* Several times as fast as classify_dataset. */
static bool may_be_matrix(hid_t file, const char *path)
{
    const hid_t dataset = H5Dopen2(file, path, H5P_DEFAULT), space = H5Dget_space(dataset);
    const int rank = H5Sget_simple_extent_ndims(space);
    ht_hdf5_close(space);
    ht_hdf5_close(dataset);
    return rank < 0 || rank >= 2;
}

static bool is_external_link(hid_t file, const char *path, H5L_info_t *link)
{
    return H5Lget_info(file, path, link, H5P_DEFAULT) >= 0 && link->type == H5L_TYPE_EXTERNAL;
}

/* A dataset that cannot be opened may be the one that is meant, so it counts as a matrix. */
static bool scan_object(void *context, const char *path, const struct ht_hdf5_object_info *info)
{
    struct scan *scan = context;
    if (!scan->output && info->type == H5O_TYPE_DATASET && info->has_attributes &&
        H5Aexists_by_name(scan->file, path, HT_RECIPE_ATTRIBUTE, H5P_DEFAULT) > 0)
        scan->output = strdup(path);
    const bool is_matlab_private =
        ht_is_path_within(path, "/#refs#") || ht_is_path_within(path, "/#subsystem#");
    if (info->type != H5O_TYPE_DATASET || is_matlab_private ||
        json_object_get(scan->paths[COORDINATE], path) ||
        (scan->needs_only_matrices && !may_be_matrix(scan->file, path)))
        return true;
    return json_object_set_nocheck(scan->paths[classify_dataset(scan->file, path, MATRIX)], path,
                                   json_null()) == 0;
}

/* Soft links are left out, as second names of datasets that are already there. The scan must be
 * released, even after a failure. */
static bool scan_file(struct scan *scan, hid_t file, bool needs_only_matrices)
{
    *scan = (struct scan){.file = file, .needs_only_matrices = needs_only_matrices};
    for (int kind = 0; kind < COORDINATE; kind++)
        scan->paths[kind] = json_object();
    scan->paths[COORDINATE] = ht_hdf5_list_coordinates(file);
    json_t *links = ht_hdf5_list_links(file), *unused;
    const bool is_complete =
        links && scan->paths[COORDINATE] && ht_hdf5_visit_objects(file, scan_object, scan);
    const char *path;
    H5L_info_t link;
    json_object_foreach (links, path, unused)
        if (is_external_link(file, path, &link))
            json_object_set_nocheck(scan->paths[classify_dataset(file, path, OTHER)], path,
                                    json_null());
    json_decref(links);
    return is_complete;
}

static void release_scan(struct scan *scan)
{
    for (int kind = 0; kind < KIND_COUNT; kind++)
        json_decref(scan->paths[kind]);
    free(scan->output);
}

struct path_list {
    char text[1200];
};

/* The paths of the kinds from `first` to `last`, as many as fit one line. */
static struct path_list format_paths(const struct scan *scan, int first, int last)
{
    struct path_list list = {"none"};
    size_t length = 0, omitted_count = 0;
    for (int kind = first; kind <= last; kind++) {
        const char *path;
        json_t *unused;
        json_object_foreach (scan->paths[kind], path, unused) {
            if (length + strlen(path) + 100 > sizeof list.text)
                omitted_count++;
            else
                length += (size_t)sprintf(list.text + length, "%s%s", length ? ", " : "", path);
        }
    }
    if (omitted_count)
        sprintf(list.text + length, " and %zu more, which `halotile info` lists", omitted_count);
    return list;
}

/* An output of halotile may be of any kind, even a coordinate. Returns its path if every other
 * candidate was written with it; else nullptr. */
static const char *find_only_output(const struct scan *scan)
{
    const char *output = scan->output, *path;
    if (!output)
        return nullptr;
    const hid_t dataset = H5Dopen2(scan->file, output, H5P_DEFAULT);
    json_t *objects = ht_hdf5_find_output_objects(dataset), *unused;
    ht_hdf5_close(dataset);
    bool is_only = true;
    for (int kind = 0; kind < OTHER; kind++)
        json_object_foreach (scan->paths[kind], path, unused)
            is_only &= strcmp(path, output) == 0 || json_object_get(objects, path);
    json_decref(objects);
    return is_only ? output : nullptr;
}

/* The only candidate, or the only one that is not auxiliary to others; else nullptr. */
static const char *find_only_candidate(hid_t file, json_t *candidates)
{
    if (json_object_size(candidates) == 1)
        return json_object_iter_key(json_object_iter(candidates));
    struct ht_hdf5_tree tree;
    ht_hdf5_tree_open(&tree, file, 1); /* the smallest limit: an object past it is no palette */
    const char *path, *main_path = nullptr;
    json_t *unused;
    int main_count = 0;
    json_object_foreach (candidates, path, unused) {
        if (main_count < 2 && !ht_is_auxiliary_array(&tree.tree, path)) {
            main_path = path;
            main_count++;
        }
    }
    ht_hdf5_tree_close(&tree);
    return main_count == 1 ? main_path : nullptr;
}

static int select_dataset(const struct scan *scan, const char *file, char **path,
                          struct ht_error *err)
{
    int kind = MATRIX;
    while (kind < OTHER && json_object_size(scan->paths[kind]) == 0)
        kind++;
    const char *only = find_only_output(scan);
    if (!only)
        only = find_only_candidate(scan->file, scan->paths[kind]);
    if (only) {
        *path = strdup(only);
        return *path ? HT_OK : ht_fail_out_of_memory(err);
    }
    if (kind == OTHER)
        return ht_fail(err, HT_FAILED, "%s has no matrix or vector to filter; its datasets: %s",
                       file, format_paths(scan, OTHER, COORDINATE).text);
    return ht_fail(err, HT_USAGE, "%s has several %s; name one as %s:/PATH, from %s", file,
                   kind == VECTOR ? "vectors" : "matrices", file,
                   format_paths(scan, kind, kind).text);
}

int ht_hdf5_find_dataset(hid_t file, const struct ht_input_spec *spec, char **path,
                         struct ht_error *err)
{
    if (spec->dataset) {
        *path = ht_join_path("/", spec->dataset);
        return *path ? HT_OK : ht_fail_out_of_memory(err);
    }
    struct scan scan;
    bool is_complete = scan_file(&scan, file, true);
    if (is_complete && json_object_size(scan.paths[MATRIX]) == 0) {
        release_scan(&scan);
        is_complete = scan_file(&scan, file, false);
    }
    const int status = is_complete ? select_dataset(&scan, spec->file, path, err)
                                   : ht_fail(err, HT_FAILED, "cannot list the datasets of %s: %s",
                                             spec->file, ht_hdf5_get_error_message());
    release_scan(&scan);
    return status;
}

static int report_broken_link(hid_t file, const char *file_name, const char *path,
                              size_t link_bytes, struct ht_error *err)
{
    const char *target_file = "?", *target_path = "?";
    void *value = malloc(link_bytes);
    if (value && H5Lget_val(file, path, value, link_bytes, H5P_DEFAULT) >= 0)
        H5Lunpack_elink_val(value, link_bytes, nullptr, &target_file, &target_path);
    ht_record_error(err, HT_FAILED,
                    "%s:%s is a link to %s:%s, which is missing or is not a dataset", file_name,
                    path, target_file, target_path);
    free(value);
    return HT_FAILED;
}

int ht_hdf5_report_open_failure(hid_t file, const char *file_name, const char *path,
                                struct ht_error *err)
{
    char cause[256];
    snprintf(cause, sizeof cause, "%s", ht_hdf5_get_error_message());
    H5L_info_t link;
    if (is_external_link(file, path, &link))
        return report_broken_link(file, file_name, path, link.u.val_size, err);
    const hid_t group = H5Gopen2(file, path, H5P_DEFAULT);
    ht_hdf5_close(group);
    if (group < 0 && H5Lexists(file, path, H5P_DEFAULT) > 0)
        return ht_fail(err, HT_FAILED, "cannot open %s:%s: %s%s", file_name, path, cause,
                       strstr(cause, "version")
                           ? "; if a newer HDF5 wrote it, build halotile with that, or save the "
                             "file with h5py's libver=(\"v110\", \"v114\")"
                           : "");
    struct scan scan;
    scan_file(&scan, file, false);
    ht_record_error(err, HT_FAILED, "%s has no dataset %s%s; its datasets: %s", file_name, path,
                    group < 0 ? "" : " (that is a group)",
                    format_paths(&scan, MATRIX, COORDINATE).text);
    release_scan(&scan);
    return HT_FAILED;
}
