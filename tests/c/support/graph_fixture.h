/* Builds a graph node by node, and runs it in bands against the CPU and the reference. */
#ifndef HT_TESTS_C_SUPPORT_GRAPH_FIXTURE_H
#define HT_TESTS_C_SUPPORT_GRAPH_FIXTURE_H

#include "kernels/graph/backend.h"
#include "kernels/graph/spec.h"

enum { MAX_PORTS = 3 };

[[maybe_unused]] static const struct ht_value_encoding float32 = {.dtype = HT_F32};

/* A graph with whole float32 inputs and outputs. */
struct fixture {
    struct ht_graph graph;
    struct ht_error err;
    struct ht_array_view inputs[MAX_PORTS], outputs[MAX_PORTS];
};

/* The indices are relative to the view. */
float *get_element(const struct ht_array_view *view, int64_t frame, int64_t row, int64_t col);
int add_input(struct fixture *fixture, struct ht_shape shape);
int add_window(struct fixture *fixture, int input, enum ht_step_kind kind, int size,
               enum ht_edge edge);
int add_function(struct fixture *fixture, enum ht_function function, int a, int b);
int add_crop(struct fixture *fixture, int input, struct ht_region crop);
void add_output(struct fixture *fixture, int input);
void release_fixture(struct fixture *fixture);
/* Bands on `backend` must give the bits of one band on the CPU. */
void compute_outputs(struct fixture *fixture, const struct ht_backend *backend,
                     struct ht_shape band);

#endif
