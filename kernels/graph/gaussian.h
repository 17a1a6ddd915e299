/* The taps of a Gaussian and its derivatives, in window order. */
#ifndef HT_KERNELS_GRAPH_GAUSSIAN_H
#define HT_KERNELS_GRAPH_GAUSSIAN_H

enum { HT_MAX_EXACT_ORDER = 2, HT_MAX_ORDER = 16 };

/* Both fill 2 * radius + 1 taps. */

/* The derivative of the sampled Gaussian, as scipy takes it. Sigma is positive. */
void ht_gaussian_compute_sampled_taps(double sigma, int radius, int order, double *taps);

/* Order 1 is exact on a ramp and order 2 on a parabola. The radius is at least 1. */
void ht_gaussian_compute_exact_taps(double sigma, int radius, int order, double *taps);

#endif
