#include "src/cli/command.h"

#include <string.h>

const struct command *const commands[] = {
    &filter_command, &convert_command, &sum_command,  &generate_command, &preview_command,
    &info_command,   &verify_command,  &join_command, &bench_command,    nullptr,
};

const struct command *find_command(const char *name)
{
    const struct command *const *command = commands;
    while (*command && strcmp((*command)->name, name) != 0)
        command++;
    return *command;
}

bool command_accepts_option(const struct command *command, const struct halotile_option *option)
{
    /* No command's name is part of another's. */
    return strstr(option->commands, command->name) != nullptr;
}
