#include "io/util/fingerprint.h"

#include <inttypes.h>
#include <stdlib.h>

enum ht_fingerprint_match ht_fingerprint_compare(const struct ht_fingerprint *a,
                                                 const struct ht_fingerprint *b)
{
    if (a->stamp != b->stamp)
        return HT_FINGERPRINT_DIFFERENT;
    if (!a->content || !b->content)
        return HT_FINGERPRINT_EQUAL;
    if (a->content != b->content)
        return HT_FINGERPRINT_DIFFERENT;
    if (a->inodes == b->inodes)
        return HT_FINGERPRINT_EQUAL;
    return a->directory == b->directory ? HT_FINGERPRINT_UNCERTAIN : HT_FINGERPRINT_COPIED;
}

static json_t *format_digest(uint64_t digest)
{
    return digest ? json_sprintf("%016" PRIx64, digest) : nullptr;
}

json_t *ht_fingerprint_to_json(const struct ht_fingerprint *fingerprint)
{
    return json_pack("{so so* so* so*}", "stamp", json_sprintf("%016" PRIx64, fingerprint->stamp),
                     "content", format_digest(fingerprint->content), "inodes",
                     format_digest(fingerprint->inodes), "directory",
                     format_digest(fingerprint->directory));
}

bool ht_parse_digest(const json_t *object, const char *key, uint64_t *digest)
{
    const json_t *value = json_object_get(object, key);
    const char *text = value ? json_string_value(value) : "0";
    char *end = nullptr;
    *digest = text ? strtoull(text, &end, 16) : 0;
    return end != text && *end == '\0';
}

bool ht_fingerprint_from_json(const json_t *object, struct ht_fingerprint *fingerprint)
{
    return json_object_get(object, "stamp") &&
           ht_parse_digest(object, "stamp", &fingerprint->stamp) &&
           ht_parse_digest(object, "content", &fingerprint->content) &&
           ht_parse_digest(object, "inodes", &fingerprint->inodes) &&
           ht_parse_digest(object, "directory", &fingerprint->directory);
}
