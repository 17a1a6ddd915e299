/* halotile_get_parser_call, for the crash handlers and watchdogs of front ends. */
#include "io/util/parser_call.h"
#include "src/halotile.h"

int halotile_get_parser_call(struct halotile_parser_call *call)
{
    const struct ht_parser_call *current = ht_parser_call_get();
    if (!call)
        return 0;
    *call = (struct halotile_parser_call){.thread_id = current->thread_id,
                                          .library = current->library,
                                          .last_file = current->last_file,
                                          .is_only_file = !current->has_opened_several,
                                          .number = current->number};
    return call->thread_id != 0;
}
