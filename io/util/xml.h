/* XML documents as JSON, through Expat. An element is an object with a "name", "attributes",
 * "children" and, unless it has children, its "text". */
#ifndef HT_IO_UTIL_XML_H
#define HT_IO_UTIL_XML_H

#include <jansson.h>
#include <stdio.h>

/* Returns the root element, or nullptr if `text` is not well-formed as UTF-8 or as Latin-1. */
json_t *ht_xml_parse(const char *text);

/* Returns the document for the caller to free, or nullptr without memory. */
char *ht_xml_format(const json_t *root);

/* Appends a new element to `parent`, which may be nullptr; the caller then owns it. Takes ownership
 * of `attributes`, whose values are strings. */
json_t *ht_xml_add_element(json_t *parent, const char *name, json_t *attributes);

/* These accept a nullptr element. Names compare without their namespace prefix. */
bool ht_xml_has_name(const json_t *element, const char *name);
json_t *ht_xml_find_child(const json_t *element, const char *name);
json_t *ht_xml_list_children(const json_t *element, const char *name);     /* a new list */
const char *ht_xml_get_attribute(const json_t *element, const char *name); /* or nullptr */
const char *ht_xml_get_text(const json_t *element);                        /* or nullptr */

/* Control characters, which XML cannot hold, become U+FFFD. */
void ht_xml_print_escaped(FILE *stream, const char *text);

#endif
