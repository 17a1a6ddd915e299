#include "src/cli/arguments.h"

#include <getopt.h>
#include <stdlib.h>
#include <string.h>

/* What getopt_long returns. The leading dash gives operands in place, whatever the environment. */
#define SHORT_OPTIONS "-:hq"
enum { OPERAND = 1, MISSING_VALUE = ':', UNKNOWN = '?', FIRST_LONG_OPTION = 256 };

#define EVERY_COMMAND "filter sum generate preview info verify join bench"

const struct halotile_option cli_options[CLI_OPTION_COUNT] = {
    [OPTION_QUIET] = {"quiet", nullptr, EVERY_COMMAND, "print no progress and no summary (also -q)",
                      0},
    [OPTION_JSON] = {"json", nullptr, EVERY_COMMAND, "print the report as JSON on stdout", 0},
    [OPTION_HELP] = {"help", nullptr, EVERY_COMMAND,
                     "show help (also -h); --help=man gives the man page, and --help=bash the "
                     "completion script",
                     0},
    [OPTION_VERSION] = {"version", nullptr, "", "show the version", 0},
};

const struct halotile_option *get_option(int index)
{
    return index < CLI_OPTION_COUNT ? &cli_options[index]
                                    : halotile_option(index - CLI_OPTION_COUNT);
}

static struct option *make_getopt_table(void)
{
    int count = 0;
    while (get_option(count))
        count++;
    struct option *table = calloc(count + 1, sizeof *table);
    for (int index = 0; table && index < count; index++) {
        const struct halotile_option *option = get_option(index);
        const int argument = index == OPTION_HELP ? optional_argument
                             : option->value      ? required_argument
                                                  : no_argument;
        table[index] = (struct option){option->name, argument, nullptr, FIRST_LONG_OPTION + index};
    }
    return table;
}

static void set_usage_error(struct request *request, struct short_text usage_error)
{
    if (!*request->usage_error.text)
        request->usage_error = usage_error;
}

static void parse_operand(struct request *request, const char *word)
{
    if (request->command) {
        request->operands[request->operand_count++] = word;
    } else if (strcmp(word, "help") == 0) {
        request->given[OPTION_HELP] = true;
    } else {
        request->command = find_command(word);
        if (!request->command)
            set_usage_error(request, format_text("there is no command '%.200s'", word));
    }
}

static void reject_missing_value(struct request *request, const struct halotile_option *option)
{
    set_usage_error(request, format_text("--%s needs a value: %s", option->name, option->value));
}

/* `word` is the last one that getopt_long read. */
static void parse_option(struct request *request, halotile_job *job, int index, const char *word)
{
    const struct halotile_option *option = get_option(index);
    if (index == OPTION_HELP)
        request->help_format = optarg;
    if (index < CLI_OPTION_COUNT)
        request->given[index] = true;
    else if (optarg == word && strncmp(word, "--", 2) == 0)
        reject_missing_value(request, option); /* the next word is an option */
    else
        halotile_set_once(job, option->name, optarg);
}

static void reject_unknown_option(struct request *request, const char *word)
{
    if (optopt >= FIRST_LONG_OPTION)
        set_usage_error(request, format_text("--%s takes no value",
                                             get_option(optopt - FIRST_LONG_OPTION)->name));
    else if (optopt)
        set_usage_error(
            request, format_text("there is no option -%c (options start with two dashes)", optopt));
    else
        set_usage_error(request, format_text("there is no option %.200s", word));
}

static void parse_argument(struct request *request, halotile_job *job, int code, const char *word)
{
    if (code == OPERAND)
        parse_operand(request, word);
    else if (code == MISSING_VALUE)
        reject_missing_value(request, get_option(optopt - FIRST_LONG_OPTION));
    else if (code == UNKNOWN)
        reject_unknown_option(request, word);
    else if (code < FIRST_LONG_OPTION)
        request->given[code == 'h' ? OPTION_HELP : OPTION_QUIET] = true;
    else
        parse_option(request, job, code - FIRST_LONG_OPTION, word);
}

static void check_operands(struct request *request)
{
    const struct command *command = request->command;
    if (!command)
        set_usage_error(request, format_text("name a command, as in 'halotile %s'",
                                             filter_command.examples[0].arguments));
    else if (request->operand_count < command->min_operands)
        set_usage_error(request, format_text("too few arguments: %s takes %s", command->name,
                                             command->synopsis));
    else if (request->operand_count > command->max_operands)
        set_usage_error(request, format_text("'%.200s' is one argument too many: %s takes %s",
                                             request->operands[(unsigned)command->max_operands],
                                             command->name, command->synopsis));
}

bool parse_arguments(int argc, char **argv, halotile_job *job, struct request *request)
{
    *request = (struct request){.operands = (const char **)calloc(argc + 1, sizeof(const char *))};
    struct option *table = make_getopt_table();
    const bool has_memory = table && request->operands;
    if (has_memory) {
        for (int code; (code = getopt_long(argc, argv, SHORT_OPTIONS, table, nullptr)) != -1;)
            parse_argument(request, job, code, argv[optind - 1]);
        while (optind < argc) /* after "--" */
            parse_operand(request, argv[optind++]);
        check_operands(request);
    }
    free(table);
    return has_memory;
}
