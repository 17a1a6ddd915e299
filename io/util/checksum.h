/* Includes XXH3, with the library's run-time choice of instruction set where it has one. */
#ifndef HT_IO_UTIL_CHECKSUM_H
#define HT_IO_UTIL_CHECKSUM_H

#include <stdint.h>
#include <xxhash.h>
#if defined(__x86_64__) && __has_include(<xxh_x86dispatch.h>)
#include <xxh_x86dispatch.h>
#endif

#endif
