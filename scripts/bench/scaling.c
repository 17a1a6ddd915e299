/* How well the scheduler keeps simulated GPUs busy on a compute-bound job. */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/c/support/simulated.h"

enum { BANDS = 512, BAND_ROWS = 8 };
static const double band_seconds = 0.01, volume_seconds = 4;

static double time_gpus(struct pipeline_fixture *fixture, const struct simulated_gpu *gpus,
                        int count, int64_t band_rows)
{
    simulate_gpus(gpus, count);
    if (pipeline_fixture_run(fixture, "cuda", omp_get_max_threads(), band_rows) != HT_OK) {
        fprintf(stderr, "%s\n", fixture->error.message);
        exit(1);
    }
    return fixture->run_seconds;
}

static double time_run(struct pipeline_fixture *fixture, int count, double last_gpu_speed)
{
    struct simulated_gpu gpus[SIMULATED_GPUS];
    for (int i = 0; i < count; i++)
        gpus[i] = (struct simulated_gpu){.band_seconds =
                                             band_seconds / (i + 1 == count ? last_gpu_speed : 1)};
    return time_gpus(fixture, gpus, count, BAND_ROWS);
}

/* The planner chooses the bands. The simulated GPUs skip the arithmetic, which the host's cores
 * could not keep up with, and take a time that follows each band's size. */
static double time_volume(struct pipeline_fixture *fixture, int count)
{
    struct simulated_gpu gpus[SIMULATED_GPUS];
    for (int i = 0; i < count; i++)
        gpus[i] = (struct simulated_gpu){.element_seconds =
                                             volume_seconds /
                                             (double)ht_shape_count_elements(fixture->graph.shape),
                                         .fault = LEAVES_STALE_OUTPUT};
    return time_gpus(fixture, gpus, count, 0);
}

static void print_volume_scaling(int64_t side)
{
    const struct ht_graph_spec spec = {.step_count = 1,
                                       .steps = {{.kind = HT_STEP_MEDIAN, .size = {7, 7, 7}}}};
    struct pipeline_fixture *fixture =
        pipeline_fixture_create_for_spec(&spec, (struct ht_shape){side, side, side, side});
    fixture->skips_verification = true;
    const double alone = time_volume(fixture, 1);
    for (int count = 2; count <= SIMULATED_GPUS; count *= 2) {
        const double seconds = time_volume(fixture, count);
        printf("%d simulated GPUs, --median 7 of %lld^3 in %lld bands: %.2fx one\n", count,
               (long long)side, (long long)ht_plan_count_bands(&fixture->plan), alone / seconds);
    }
    pipeline_fixture_free(fixture);
}

/* The argument is the side of the volume. */
int main(int argc, char **argv)
{
    print_volume_scaling(argc > 1 ? strtol(argv[1], nullptr, 10) : 384);
    struct pipeline_fixture *fixture =
        pipeline_fixture_create(BANDS * BAND_ROWS, 64, 1, HT_REFLECT);
    const double alone = time_run(fixture, 1, 1);
    for (int count = 2; count <= SIMULATED_GPUS; count *= 2)
        printf("%d simulated GPUs: %.2fx one\n", count, alone / time_run(fixture, count, 1));
    printf("8, one at half speed: %.0f%% of the ideal\n",
           100 * alone / 7.5 / time_run(fixture, 8, 0.5));
    pipeline_fixture_free(fixture);
    return 0;
}
