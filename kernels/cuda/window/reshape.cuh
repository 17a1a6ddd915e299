/* Tiles need many rows, so a long vector is reshaped to a 2-D array whose rows overlap by the
 * halo. */
#ifndef HT_KERNELS_CUDA_WINDOW_RESHAPE_CUH
#define HT_KERNELS_CUDA_WINDOW_RESHAPE_CUH

#include "kernels/cuda/launch.cuh"

namespace ht
{

/* Calls `launcher` once or, for a long vector, on its reshaped interior and on each end. */
void launch_reshaped(PassLauncher *launcher, Launch &, const ht_pass &, const ht_array_view &in,
                     const ht_array_view &out);

} // namespace ht
#endif
