/* Minima, maxima and medians with a z window, a footprint or many elements. */
#ifndef HT_KERNELS_CUDA_RANK_LAUNCHERS_CUH
#define HT_KERNELS_CUDA_RANK_LAUNCHERS_CUH

#include "kernels/cuda/launch.cuh"
#include "kernels/graph/footprint.h"

namespace ht
{

/* The medians of 3 x 3 x 3 and, in float32, of 5 x 5 x 5. */
bool has_cube_network(const ht_pass &);
PassLauncher launch_cube_median;

/* Any rank of a window that a thread can sort in its registers. */
bool fits_registers(const ht_pass &);
PassLauncher launch_sorted_windows;

PassLauncher launch_ordinal;        /* any rank of any window */
PassLauncher launch_tiled_extremum; /* of any window */

} // namespace ht
#endif
