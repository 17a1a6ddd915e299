/* The tables of commands and options, shown three ways on stdout. */
#ifndef CLI_HELP_H
#define CLI_HELP_H

#include "src/cli/command.h"
#include "src/cli/terminal.h"

/* For one command or, for nullptr, the whole program. */
void print_help(const struct command *command);
void print_man_page(void);
void print_bash_completion(void);

/* What help and the man page share. */
extern const char PROGRAM_BRIEF[], ABOUT_NAMES[], ABOUT_STATUS[];
struct short_text format_option_synopsis(const struct halotile_option *option);

#endif
