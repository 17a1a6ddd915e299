#include "io/util/parser_call.h"

#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static struct ht_parser_call call;

void ht_parser_call_begin(const char *library)
{
    static thread_local int thread_id; /* gettid is a system call */
    if (!thread_id)
        thread_id = (int)syscall(SYS_gettid);
    call.library = library;
    call.number++;
    call.thread_id = thread_id;
}

void ht_parser_call_set_file(const char *path)
{
    if (*call.last_file && strcmp(call.last_file, path) != 0)
        call.has_opened_several = true;
    snprintf(call.last_file, sizeof call.last_file, "%s", path);
}

void ht_parser_call_end(void)
{
    call.thread_id = 0;
}

const struct ht_parser_call *ht_parser_call_get(void)
{
    return &call;
}
