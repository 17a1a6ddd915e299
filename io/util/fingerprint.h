/* Detects whether the files of an input have changed, without reading much of them. */
#ifndef HT_IO_UTIL_FINGERPRINT_H
#define HT_IO_UTIL_FINGERPRINT_H

#include <jansson.h>
#include <stdint.h>

/* Digests that are stored, so their definitions never change. None depends on a path or a device
 * number: they are equal on every node, and after a directory is renamed. */
struct ht_fingerprint {
    uint64_t stamp; /* of the sizes and mtimes; all that version 1 stored */
    /* Of every byte if the files total at most 4 MiB, else of a sample. 0 in version 1. */
    uint64_t content;
    /* For sampled files, of the inode numbers and ctimes, which change with any edit. Else 0. */
    uint64_t inodes;
    /* For sampled files, of the inode number and birth time of the first one's directory. Else 0.
     */
    uint64_t directory;
};

/* In increasing order of difference. */
enum ht_fingerprint_match {
    HT_FINGERPRINT_EQUAL,
    /* Stamp and sample are equal, but the files are other inodes in another directory. */
    HT_FINGERPRINT_COPIED,
    /* Stamp and sample are equal, but an inode or a ctime differs within the same directory: a file
     * was edited or replaced and its mtime restored, or only its mode or link count changed. */
    HT_FINGERPRINT_UNCERTAIN,
    HT_FINGERPRINT_DIFFERENT
};

/* Compares only the stamps if either fingerprint is from version 1. */
enum ht_fingerprint_match ht_fingerprint_compare(const struct ht_fingerprint *a,
                                                 const struct ht_fingerprint *b);

/* An object with the key "stamp", and a key for each other digest that is not 0. */
json_t *ht_fingerprint_to_json(const struct ht_fingerprint *fingerprint);
/* An absent key gives 0. Returns false if the value is not a hexadecimal string. */
bool ht_parse_digest(const json_t *object, const char *key, uint64_t *digest);
/* Ignores other keys. Returns false if "stamp" is absent or a digest is malformed. */
bool ht_fingerprint_from_json(const json_t *object, struct ht_fingerprint *fingerprint);

#endif
