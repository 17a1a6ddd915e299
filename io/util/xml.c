#include "io/util/xml.h"

#include <expat.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_DEPTH = 64 }; /* bounds the recursion of functions on the tree */

struct parser {
    XML_Parser expat;
    int depth;
    json_t *open_elements[MAX_DEPTH + 1]; /* the root is at index 1 */
    char *text; /* since the last tag; has the capacity of twice the input */
    size_t text_length, text_capacity;
};

json_t *ht_xml_add_element(json_t *parent, const char *name, json_t *attributes)
{
    json_t *element = json_pack("{ss so s[]}", "name", name, "attributes",
                                attributes ? attributes : json_object(), "children");
    if (parent && json_array_append_new(json_object_get(parent, "children"), element) != 0)
        return nullptr;
    return element;
}

static void start_element(void *user, const char *name, const char **pairs)
{
    struct parser *parser = user;
    if (parser->depth == MAX_DEPTH) {
        XML_StopParser(parser->expat, XML_FALSE);
        return;
    }
    json_t *attributes = json_object();
    for (; *pairs; pairs += 2)
        json_object_set_new(attributes, pairs[0], json_string(pairs[1]));
    json_t *parent = parser->open_elements[parser->depth++];
    parser->open_elements[parser->depth] =
        parent || parser->depth == 1 ? ht_xml_add_element(parent, name, attributes) : nullptr;
    parser->text_length = 0;
}

static void end_element(void *user, const char *)
{
    struct parser *parser = user;
    json_t *element = parser->open_elements[parser->depth--];
    if (json_array_size(json_object_get(element, "children")) == 0)
        json_object_set_new(element, "text", json_stringn(parser->text, parser->text_length));
}

static void append_text(void *user, const char *text, int length)
{
    struct parser *parser = user;
    if ((size_t)length > parser->text_capacity - parser->text_length) {
        XML_StopParser(parser->expat, XML_FALSE); /* entities have expanded the document */
        return;
    }
    memcpy(parser->text + parser->text_length, text, (size_t)length);
    parser->text_length += (size_t)length;
}

static json_t *parse_as(const char *text, const char *encoding)
{
    const size_t length = strlen(text);
    struct parser parser = {XML_ParserCreate(encoding), .text = malloc(2 * length + 1),
                            .text_capacity = 2 * length};
    bool is_valid = parser.expat && parser.text && length <= INT_MAX;
    if (is_valid) {
        XML_SetUserData(parser.expat, &parser);
        XML_SetElementHandler(parser.expat, start_element, end_element);
        XML_SetCharacterDataHandler(parser.expat, append_text);
        is_valid = XML_Parse(parser.expat, text, (int)length, XML_TRUE) == XML_STATUS_OK;
    }
    XML_ParserFree(parser.expat);
    free(parser.text);
    if (!is_valid)
        json_decref(parser.open_elements[1]);
    return is_valid ? parser.open_elements[1] : nullptr;
}

json_t *ht_xml_parse(const char *text)
{
    text += strspn(text, " \t\r\n");
    json_t *root = parse_as(text, "UTF-8");
    return root ? root : parse_as(text, "ISO-8859-1");
}

bool ht_xml_has_name(const json_t *element, const char *name)
{
    const char *own = json_string_value(json_object_get(element, "name"));
    return own && strcmp(strchr(own, ':') ? strchr(own, ':') + 1 : own, name) == 0;
}

json_t *ht_xml_list_children(const json_t *element, const char *name)
{
    json_t *list = json_array(), *child;
    size_t i;
    json_array_foreach (json_object_get(element, "children"), i, child)
        if (ht_xml_has_name(child, name))
            json_array_append(list, child);
    return list;
}

json_t *ht_xml_find_child(const json_t *element, const char *name)
{
    json_t *child;
    size_t i;
    json_array_foreach (json_object_get(element, "children"), i, child)
        if (ht_xml_has_name(child, name))
            return child;
    return nullptr;
}

const char *ht_xml_get_attribute(const json_t *element, const char *name)
{
    return json_string_value(json_object_get(json_object_get(element, "attributes"), name));
}

const char *ht_xml_get_text(const json_t *element)
{
    return json_string_value(json_object_get(element, "text"));
}

void ht_xml_print_escaped(FILE *stream, const char *text)
{
    static const char special[] = "&<>\"\r";
    static const char *const entities[] = {"&amp;", "&lt;", "&gt;", "&quot;", "&#13;"};
    for (; *text; text++)
        if (strchr(special, *text))
            fputs(entities[strchr(special, *text) - special], stream);
        else if ((unsigned char)*text < ' ' && *text != '\n' && *text != '\t')
            fputs("\uFFFD", stream);
        else
            fputc(*text, stream);
}

static void print_element(FILE *stream, const json_t *element)
{
    const char *name = json_string_value(json_object_get(element, "name")), *key;
    const json_t *value;
    size_t i;
    fprintf(stream, "<%s", name);
    json_object_foreach (json_object_get(element, "attributes"), key, value) {
        fprintf(stream, " %s=\"", key);
        ht_xml_print_escaped(stream, json_is_string(value) ? json_string_value(value) : "");
        fputc('"', stream);
    }
    fputc('>', stream);
    ht_xml_print_escaped(stream, ht_xml_get_text(element) ? ht_xml_get_text(element) : "");
    json_array_foreach (json_object_get(element, "children"), i, value)
        print_element(stream, value);
    fprintf(stream, "</%s>\n", name);
}

char *ht_xml_format(const json_t *root)
{
    char *text = nullptr;
    size_t size;
    FILE *stream = root ? open_memstream(&text, &size) : nullptr;
    if (!stream)
        return nullptr;
    print_element(stream, root);
    if (fclose(stream) == 0)
        return text;
    free(text);
    return nullptr;
}
