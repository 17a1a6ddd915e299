#include "src/cli/help.h"

#include <string.h>

#include "src/cli/arguments.h"

enum { PAGE_COLUMNS = 100, OPTION_COLUMNS = 28, COMMAND_COLUMNS = 12 };

const char PROGRAM_BRIEF[] = "filter arrays too large for memory, on every GPU and core";
const char ABOUT_NAMES[] =
    "IN and OUT are FILE or FILE:/path/to/dataset, in HDF5, netCDF-4, MATLAB 7.3, TIFF or Zarr. A "
    "bare "
    "IN means the file's only array of two or more axes, and a bare OUT takes the input's dataset "
    "path.";
const char ABOUT_STATUS[] =
    "The exit status is 0 when done, 1 after a failure, 2 for wrong usage, and 3 when verification "
    "fails. After SIGINT, SIGTERM or SIGUSR1 it is 75 if the run saved new work, which the same "
    "command resumes, and otherwise 76.";

struct short_text format_option_synopsis(const struct halotile_option *option)
{
    return option->value ? format_text("--%s %s", option->name, option->value)
                         : format_text("--%s", option->name);
}

/* The cursor is already at column `indent`. */
static void print_wrapped(const char *text, int indent)
{
    for (int column = indent; *text; text += strspn(text, " ")) {
        const int length = (int)strcspn(text, " ");
        if (column > indent && column + 1 + length > PAGE_COLUMNS)
            column = printf("\n%*s", indent, "") - 1;
        column += printf("%s%.*s", column > indent ? " " : "", length, text);
        text += length;
    }
    putchar('\n');
}

static void print_paragraph(const char *text)
{
    putchar('\n');
    print_wrapped(text, 0);
}

static void print_entry(const char *term, int indent, const char *meaning)
{
    const int column = printf("  %s", term);
    if (column + 2 > indent)
        printf("\n%*s", indent, "");
    else
        printf("%*s", indent - column, "");
    print_wrapped(meaning, indent);
}

static void print_options(const struct command *command, bool steps)
{
    bool has_heading = false;
    const struct halotile_option *option;
    for (int index = CLI_OPTION_COUNT; (option = get_option(index)); index++) {
        if (!command_accepts_option(command, option) || (bool)option->is_step != steps)
            continue;
        if (!has_heading)
            printf("\n%s:\n", steps ? "Steps" : "Options");
        has_heading = true;
        print_entry(format_option_synopsis(option).text, OPTION_COLUMNS, option->help);
    }
}

static void print_cli_options(void)
{
    printf("\nFor every command:\n");
    for (int index = 0; index < CLI_OPTION_COUNT; index++)
        print_entry(format_option_synopsis(&cli_options[index]).text, OPTION_COLUMNS,
                    cli_options[index].help);
}

static void print_example(const struct example *example)
{
    printf("  # %s\n  halotile %s\n", example->purpose, example->arguments);
}

static void print_command_help(const struct command *command)
{
    printf("halotile %s: %s\n\n", command->name, command->brief);
    printf("Usage: halotile %s %s [OPTION...]\n", command->name, command->synopsis);
    print_paragraph(command->details);
    if (strstr(command->synopsis, "IN"))
        print_paragraph(ABOUT_NAMES);
    print_options(command, true);
    print_options(command, false);
    print_cli_options();
    printf("\nExamples:\n");
    for (const struct example *example = command->examples; example->purpose; example++)
        print_example(example);
}

static void print_program_help(void)
{
    printf("halotile: %s\n\nUsage:\n", PROGRAM_BRIEF);
    for (const struct command *const *command = commands; *command; command++)
        print_entry(format_text("halotile %s %s", (*command)->name, (*command)->synopsis).text,
                    COMMAND_COLUMNS, (*command)->brief);
    print_paragraph(ABOUT_NAMES);
    print_options(&filter_command, true);
    print_cli_options();
    printf("\nExamples:\n");
    print_example(&info_command.examples[0]);
    print_example(&filter_command.examples[0]);
    print_example(&filter_command.examples[1]);
    print_example(&preview_command.examples[0]);
    print_paragraph(ABOUT_STATUS);
    print_paragraph("'halotile COMMAND --help' lists a command's options. halotile-mpi takes the "
                    "same arguments, under mpirun or srun.");
}

void print_help(const struct command *command)
{
    if (command)
        print_command_help(command);
    else
        print_program_help();
}
