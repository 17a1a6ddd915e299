#include "src/cli/report.h"

double get_number(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

const char *get_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static struct short_text format_scalar(const json_t *value)
{
    if (json_is_integer(value))
        return format_text("%lld", json_integer_value(value));
    if (json_is_real(value))
        return format_text("%.7g", json_real_value(value));
    return format_text("%s", json_is_string(value) ? json_string_value(value) : "");
}

struct short_text format_list(const json_t *list, const char *separator)
{
    struct short_text joined = {""};
    size_t index;
    const json_t *item;
    json_array_foreach (list, index, item) {
        joined =
            format_text("%s%s%s", joined.text, index ? separator : "", format_scalar(item).text);
    }
    return joined;
}

struct short_text format_value(const json_t *value)
{
    return json_is_array(value) ? format_list(value, ", ") : format_scalar(value);
}

struct short_text format_shape(const json_t *shape)
{
    return json_array_size(shape) ? format_list(shape, "x") : format_text("scalar");
}

double get_total_seconds(const json_t *report)
{
    return get_number(json_object_get(report, "seconds"), "total");
}

struct short_text format_total_time(const json_t *report)
{
    return format_duration(get_total_seconds(report));
}
