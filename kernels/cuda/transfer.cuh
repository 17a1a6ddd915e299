/* The layout of a band's views in device memory, and copies between host and device. */
#ifndef HT_CUDA_TRANSFER_CUH
#define HT_CUDA_TRANSFER_CUH

#include "kernels/cuda/launch.cuh"

namespace ht
{

constexpr int BUFFER_ALIGNMENT = 256;

/* Returns the buffer size for any region up to `shape`, a multiple of BUFFER_ALIGNMENT. */
size_t get_device_view_bytes(ht_dtype dtype, ht_shape shape);

ht_array_view make_device_view(void *d_buffer, ht_dtype dtype, ht_region region);

/* Enqueues a copy of the elements in both views of an array of `shape`. Either region may wrap. */
void copy_view(Launch &launch, ht_shape shape, const ht_array_view &to, const ht_array_view &from,
               cudaMemcpyKind kind);

} // namespace ht
#endif
