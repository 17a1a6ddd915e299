#include "kernels/core/status.h"

#include <stdarg.h>
#include <stdio.h>

static bool try_set_status(struct ht_error *err, int status)
{
    int none = HT_OK;
    return __atomic_compare_exchange_n(&err->status, &none, status, false, __ATOMIC_ACQ_REL,
                                       __ATOMIC_ACQUIRE);
}

void ht_record_error(struct ht_error *err, int status, const char *format, ...)
{
    if (!try_set_status(err, status))
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(err->message, sizeof err->message, format, arguments);
    va_end(arguments);
    /* File and dataset names must not insert line breaks or terminal control sequences. */
    for (char *c = err->message; *c; c++)
        if ((unsigned char)*c < ' ' || *c == '\x7f')
            *c = '?';
}

void ht_request_stop(struct ht_error *err)
{
    try_set_status(err, HT_STOPPED);
}
