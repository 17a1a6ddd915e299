/* The man page, in roff. */
#include "src/cli/arguments.h"
#include "src/cli/help.h"

/* One line of text after `request`. Plain dashes and quotes would not survive copying. */
static void print_roff(const char *request, const char *text)
{
    printf("%s\\&", request);
    for (; *text; text++) {
        const char *escape = *text == '-'    ? "\\-"
                             : *text == '\\' ? "\\e"
                             : *text == '\'' ? "\\(aq"
                             : *text == '^'  ? "\\(ha"
                                             : nullptr;
        fputs(escape ? escape : (char[]){*text, '\0'}, stdout);
    }
    putchar('\n');
}

static void print_commands(void)
{
    puts(".SH COMMANDS");
    for (const struct command *const *command = commands; *command; command++) {
        print_roff(".TP\n.B ", format_text("%s %s", (*command)->name, (*command)->synopsis).text);
        print_roff("", (*command)->brief);
        print_roff(".IP\n", (*command)->details);
    }
}

static void print_options(const char *heading, bool steps)
{
    printf(".SH %s\n", heading);
    const struct halotile_option *option;
    for (int index = 0; (option = get_option(index)); index++) {
        if ((bool)option->is_step != steps)
            continue;
        print_roff(".TP\n.B ", format_option_synopsis(option).text);
        print_roff("", option->help);
        if (!steps && index >= CLI_OPTION_COUNT)
            print_roff("", format_text("[%s]", option->commands).text);
    }
}

static void print_examples(void)
{
    puts(".SH EXAMPLES");
    for (const struct command *const *command = commands; *command; command++)
        for (const struct example *example = (*command)->examples; example->purpose; example++) {
            print_roff(".TP\n", example->purpose);
            print_roff(".B halotile ", example->arguments);
        }
}

void print_man_page(void)
{
    printf(".TH HALOTILE 1 \"\" \"halotile %s\"\n.nh\n.ad l\n", halotile_version());
    print_roff(".SH NAME\nhalotile, halotile\\-mpi \\- ", PROGRAM_BRIEF);
    puts(".SH SYNOPSIS\n.B halotile\nCOMMAND ARGUMENT... [OPTION...]\n.br");
    puts("mpirun\n.B halotile\\-mpi\nfilter|sum|generate ARGUMENT... [OPTION...]");
    print_roff(".SH DESCRIPTION\n", ABOUT_NAMES);
    print_commands();
    print_options("STEPS", true);
    print_options("OPTIONS", false);
    print_roff(".SH EXIT STATUS\n", ABOUT_STATUS);
    print_examples();
}
