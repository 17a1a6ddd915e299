/* Records the call in progress into a library that parses files. A damaged file can crash or hang
 * such a library, and a front end then reports the file. Callers hold that library's lock. */
#ifndef HT_IO_UTIL_PARSER_CALL_H
#define HT_IO_UTIL_PARSER_CALL_H

#include <limits.h>
#include <stdint.h>

struct ht_parser_call {
    _Atomic int thread_id; /* 0 between calls */
    _Atomic uint64_t number;
    const char *_Atomic library;
    _Atomic bool has_opened_several;
    char last_file[PATH_MAX];
};

void ht_parser_call_begin(const char *library);
void ht_parser_call_set_file(const char *path);
void ht_parser_call_end(void);

/* Safe in a signal handler. */
const struct ht_parser_call *ht_parser_call_get(void);

#endif
