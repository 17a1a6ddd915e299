/* The completion script for bash. Where it offers nothing, bash offers file names. */
#include <ctype.h>
#include <string.h>

#include "src/cli/arguments.h"
#include "src/cli/help.h"

/* A value that help shows as "skip|spread|fill" offers those words. */
static void print_choices(const char *value)
{
    for (const char *choice = value; *choice; choice += strspn(choice, "|")) {
        int length = 0;
        while (islower(choice[0]) && (islower(choice[length]) || isdigit(choice[length])))
            length++;
        if (length)
            printf(" %.*s", length, choice);
        choice += strcspn(choice, "|");
    }
}

static void print_value_cases(void)
{
    const struct halotile_option *option;
    for (int index = 0; (option = get_option(index)); index++) {
        if (!option->value || !strchr(option->value, '|'))
            continue;
        printf("    *\" --%s \"*) words='", option->name);
        print_choices(option->value);
        puts("' ;;");
    }
}

static void print_command_cases(const struct command *command)
{
    printf("    \"%s \"*\" -\"*) words='", command->name);
    const struct halotile_option *option;
    for (int index = 0; (option = get_option(index)); index++)
        if (command_accepts_option(command, option))
            printf(" --%s", option->name);
    puts("' ;;");
    if (command->keywords)
        printf("    \"%s %s \"*) words='%s' ;;\n", command->name, command->name, command->keywords);
}

void print_bash_completion(void)
{
    puts("# shellcheck shell=bash\n"
         "_halotile() {\n"
         "    local words= word=$2 previous=$3\n"
         "    case \"${COMP_WORDS[1]} $previous $word\" in");
    print_value_cases();
    for (const struct command *const *command = commands; *command; command++)
        print_command_cases(*command);
    printf("    esac\n"
           "    ((COMP_CWORD == 1)) && words='--help --version");
    for (const struct command *const *command = commands; *command; command++)
        printf(" %s", (*command)->name);
    puts("'\n"
         "    mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$word\")\n"
         "}\n"
         "complete -o default -F _halotile halotile halotile-mpi");
}
