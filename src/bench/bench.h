/* The kernel benchmarks: which variants each compares, and the tables that it reports. */
#ifndef HT_SRC_BENCH_BENCH_H
#define HT_SRC_BENCH_BENCH_H

#include <jansson.h>

#include "src/options/settings.h"

/* Runs the benchmark `name`, or all of them for nullptr, and adds "studies" to `report`. */
int ht_bench_run(const struct ht_settings *settings, const char *name, json_t *report,
                 struct ht_error *err);

#endif
