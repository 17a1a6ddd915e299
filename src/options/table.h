/* The table of steps and options, which drives the command, C, Python, help and the recipe. */
#ifndef HT_SRC_OPTIONS_TABLE_H
#define HT_SRC_OPTIONS_TABLE_H

#include "src/halotile.h"
#include "src/options/parse.h"

enum ht_option_flag {
    HT_OPTION_IN_RECIPE = 1 << 0,   /* it determines the output's values */
    HT_OPTION_RESOURCE = 1 << 1,    /* a repeat always replaces the earlier value */
    HT_OPTION_ACCUMULATES = 1 << 2, /* a repeat adds to the earlier ones */
    HT_OPTION_WEIGHTS = 1 << 3,     /* its value is a weight matrix, typed or in a file */
    HT_OPTION_FILES_ONLY = 1 << 4,  /* filter takes it, but array calls do not */
    HT_OPTION_HOST_ONLY = 1 << 5,   /* calls on GPU arrays do not take it */
    HT_OPTION_PER_AXIS = 1 << 6     /* its only commas are those of a per-axis list */
};

/* A condition without which an option has no effect. */
struct ht_requirement {
    bool (*is_met)(const struct ht_graph_spec *graph);
    const char *description;
};

struct ht_option {
    struct halotile_option usage;
    ht_option_parser *parse; /* nullptr if its users read the arguments themselves */
    size_t offset;           /* of the parser's target in struct ht_settings */
    struct ht_bounds bounds; /* of its numbers, for the parsers that several options share */
    unsigned flags;
    enum ht_step_kind step_kind;
    const struct ht_requirement *requirement; /* may be nullptr */
    const char *default_text; /* may be nullptr; this value is accepted without the requirement */
};

/* Returns nullptr if there is no such step or option. */
const struct ht_option *ht_find_option(const char *name);

bool ht_has_derivative(const struct ht_graph_spec *graph);

#endif
