#include "kernels/graph/gaussian.h"

#include <math.h>
#include <string.h>

/* exp(x) for x <= 0. C libraries differ in its last bit, but the taps must be the same everywhere.
 */
static double compute_portable_exp(double x)
{
    /* ln 2 in two parts, the first short enough that its multiples are exact. */
    const double ln2_high = 0x1.62e42feep-1, ln2_low = 0x1.a39ef35793c76p-33;
    if (x < -746)
        return 0;
    const double exponent = rint(x / (ln2_high + ln2_low));
    const double reduced = (x - exponent * ln2_high) - exponent * ln2_low;
    double series = 1;
    for (int term = 14; term > 0; term--) /* |reduced| < 0.35, so the 15th term is below 2^-62 */
        series = 1 + series * reduced / term;
    return ldexp(series, (int)exponent);
}

static void compute_normalized_taps(double sigma, int radius, double *taps)
{
    double sum = taps[radius] = 1;
    for (int x = radius; x > 0; x--) {
        taps[radius - x] = taps[radius + x] =
            compute_portable_exp(-0.5 * (x / sigma) * (x / sigma));
        sum += 2 * taps[radius + x];
    }
    for (int i = 0; i <= 2 * radius; i++)
        taps[i] /= sum;
}

void ht_gaussian_compute_sampled_taps(double sigma, int radius, int order, double *taps)
{
    compute_normalized_taps(sigma, radius, taps);
    for (int x = -radius; x <= radius; x++) {
        double hermite = 1, previous = 0; /* of x / sigma, over sigma to the order */
        for (int degree = 0; degree < order; degree++) {
            const double next = (x * hermite - degree * previous) / (sigma * sigma);
            previous = hermite;
            hermite = next;
        }
        taps[radius + x] *= hermite;
    }
}

static double compute_moment(const double *taps, int radius, int power)
{
    double sum = 0;
    for (int x = radius; x > 0; x--) {
        const double square = (double)x * x;
        sum += 2 * taps[radius + x] * (power == 2 ? square : square * square);
    }
    return sum;
}

void ht_gaussian_compute_exact_taps(double sigma, int radius, int order, double *taps)
{
    static const double central[][3] = {{-0.5, 0, 0.5}, {1, -2, 1}};
    /* Below this sigma, the taps beyond the neighbours are under 1e-32 times theirs. */
    if (radius == 1 || sigma < 0.14) {
        memset(taps, 0, (size_t)(2 * radius + 1) * sizeof *taps);
        memcpy(taps + radius - 1, central[order - 1], sizeof *central);
        return;
    }
    compute_normalized_taps(sigma, radius, taps);
    const double variance = compute_moment(taps, radius, 2);
    const double curvature = (compute_moment(taps, radius, 4) - variance * variance) / 2;
    for (int x = -radius; x <= radius; x++)
        taps[radius + x] *= order == 1 ? x / variance : ((double)x * x - variance) / curvature;
}
