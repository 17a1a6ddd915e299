#include "kernels/cuda/launch.cuh"

namespace ht
{
namespace
{

constexpr int UPLOAD_WORDS = 252; /* kernel parameters are limited to 4 KiB in total */

struct UploadBlock {
    uint4 words[UPLOAD_WORDS];
};

__global__ void upload_kernel(const __grid_constant__ UploadBlock block, uint4 *d_words)
{
    d_words[threadIdx.x] = block.words[threadIdx.x];
}

} // namespace

/* Always sets the device's maximum, so that threads launching one kernel cannot lower it for each
 * other. */
bool Launch::raise_shared_limit(const void *kernel, size_t shared_bytes)
{
    constexpr size_t default_limit_bytes = 48 << 10;
    if (error == cudaSuccess && shared_bytes > default_limit_bytes)
        check_status(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                          (int)device.shared_bytes));
    return error == cudaSuccess;
}

Scratch::Scratch(Launch &launch, size_t bytes) : launch(launch)
{
    if (bytes == 0 || launch.error)
        return;
    const cudaMemPool_t pool = launch.device.pool;
    if (!launch.check_status(pool ? cudaMallocFromPoolAsync(&data, bytes, pool, launch.stream)
                                  : cudaMalloc(&data, bytes)))
        data = nullptr;
}

/* The bytes are passed as kernel arguments, which a CUDA graph stores by value. A captured memcpy
 * would read `h_source` again at every replay. */
Scratch::Scratch(Launch &launch, const void *h_source, size_t bytes)
    : Scratch(launch, ht_round_up(bytes, sizeof(uint4)))
{
    for (size_t offset = 0; data && offset < bytes; offset += sizeof(UploadBlock)) {
        const size_t block_bytes = ht_min_size(bytes - offset, sizeof(UploadBlock));
        UploadBlock block = {};
        memcpy(&block, (const char *)h_source + offset, block_bytes);
        launch.enqueue_kernel(upload_kernel, 1, (unsigned)ht_ceil_div(block_bytes, sizeof(uint4)),
                              0, block, (uint4 *)((char *)data + offset));
    }
}

Scratch::~Scratch()
{
    if (!data)
        return;
    if (launch.device.pool) {
        launch.check_status(cudaFreeAsync(data, launch.stream));
    } else {
        launch.check_status(cudaStreamSynchronize(launch.stream));
        launch.check_status(cudaFree(data));
    }
}

} // namespace ht
