/* Human-readable reports of the commands that write a dataset. */
#ifndef CLI_SUMMARY_H
#define CLI_SUMMARY_H

#include <jansson.h>
#include <stdio.h>

/* On stdout, and only for a dry run. */
void print_plan(const json_t *report);
/* On stderr, and only for a real run. */
void print_run_summary(const json_t *report);

/* Sections that other commands print too. */
void print_inputs(FILE *stream, const json_t *report);
void print_recipe(FILE *stream, const json_t *report);
void print_verification(const json_t *report);

#endif
