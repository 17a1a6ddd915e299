#include "src/cli/reading.h"

#include "src/cli/report.h"

/* Appends `item` to a list separated by semicolons. */
static struct short_text append_item(struct short_text list, struct short_text item)
{
    return format_text("%s%s%s", list.text, *list.text ? "; " : "", item.text);
}

static struct short_text add_origin(struct short_text text, struct short_text origin)
{
    return *origin.text ? format_text("%s (%s)", text.text, origin.text) : text;
}

struct short_text format_axes(const json_t *reading)
{
    const json_t *names = json_object_get(reading, "dimensions"), *axis;
    struct short_text axes = {""};
    size_t index;
    json_array_foreach (json_object_get(reading, "axes"), index, axis) {
        const json_t *name = json_array_get(names, (size_t)json_integer_value(axis));
        axes = format_text("%s%s%s", axes.text, index ? "," : "",
                           format_value(json_is_string(name) ? name : axis).text);
    }
    return axes;
}

struct short_text format_markers(const json_t *reading)
{
    const json_t *range = json_object_get(reading, "valid_range"), *mask;
    struct short_text markers = format_list(json_object_get(reading, "nodata"), ", ");
    if (range)
        markers = append_item(markers, format_text("outside %s", format_list(range, " to ").text));
    size_t index;
    json_array_foreach (json_object_get(reading, "pixel_masks"), index, mask) {
        markers = append_item(markers, format_text("mask %s", format_value(mask).text));
    }
    return markers;
}

struct short_text format_value_kind(const json_t *reading)
{
    if (json_object_get(reading, "categorical"))
        return format_text("classes (%s)", get_text(reading, "categorical"));
    if (json_object_get(reading, "angular"))
        return format_text("angles (%s)", get_text(reading, "angular"));
    return (struct short_text){""};
}

struct short_text format_packing(const json_t *packing)
{
    const double offset = get_number(packing, "offset");
    if (!packing)
        return format_text("none");
    return add_origin(format_text("stored x %.7g %c %.9g", get_number(packing, "scale"),
                                  offset < 0 ? '-' : '+', offset < 0 ? -offset : offset),
                      format_text("%s", get_text(packing, "from")));
}

void print_reading(FILE *stream, const json_t *reading)
{
    if (!reading)
        return;
    const struct short_text markers = format_markers(reading), kind = format_value_kind(reading);
    print_field(stream, "convention", "%s", get_text(reading, "convention"));
    print_field(stream, "axes", "%s (%s)", format_axes(reading).text,
                get_text(reading, "axes_from"));
    print_field(stream, "packing", "%s", format_packing(json_object_get(reading, "packing")).text);
    print_field(
        stream, "nodata", "%s",
        *markers.text
            ? add_origin(markers, format_value(json_object_get(reading, "nodata_from"))).text
            : "only NaN");
    if (json_object_get(reading, "zero_marker"))
        print_field(stream, "zero", "stored %s means 0",
                    format_value(json_object_get(reading, "zero_marker")).text);
    if (*kind.text)
        print_field(stream, "values", "%s", kind.text);
}
