/* The state that every kernel launcher takes, and the launchers' declarations. */
#ifndef HT_KERNELS_CUDA_LAUNCH_CUH
#define HT_KERNELS_CUDA_LAUNCH_CUH

#include <cuda_runtime.h>
#include <string.h>

#include "kernels/core/statistics.h"
#include "kernels/graph/kernels.h"

struct ht_port;

namespace ht
{

struct Device {
    int index, sm_count;
    size_t shared_bytes; /* the maximum per block */
    cudaMemPool_t pool;  /* nullptr if the device has no stream-ordered allocator */
};

struct PartialRun; /* see missing.cuh */

/* The work on one stream. After the first error nothing more is enqueued, so launchers need no
 * error checks of their own. */
struct Launch {
    Device device;
    cudaStream_t stream;
    ht_conversion_counters *d_counters; /* nullptr if the counters are not needed */
    cudaError_t error;
    const PartialRun *partial_run; /* nullptr except while a pass enqueues its first two axes */

    /* Records the first error. Returns true while there is none. */
    bool check_status(cudaError_t status)
    {
        if (error == cudaSuccess)
            error = status;
        return error == cudaSuccess;
    }

    /* `shared_bytes` of dynamic shared memory may reach device.shared_bytes if the kernel has no
     * static shared memory. */
    template <typename... Parameters, typename... Arguments>
    void enqueue_kernel(void (*kernel)(Parameters...), dim3 grid, dim3 block, size_t shared_bytes,
                        const Arguments &...arguments)
    {
        if (!raise_shared_limit((const void *)kernel, shared_bytes))
            return;
        const cudaLaunchConfig_t config = {grid, block, shared_bytes, stream, nullptr, 0};
        check_status(cudaLaunchKernelEx(&config, kernel, arguments...));
    }

    /* Returns how many blocks of `kernel` the device can run concurrently; at least 1. */
    template <typename... Parameters>
    int count_resident_blocks(void (*kernel)(Parameters...), int threads, size_t shared_bytes)
    {
        int per_sm = 0;
        if (raise_shared_limit((const void *)kernel, shared_bytes))
            check_status(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&per_sm, kernel, threads,
                                                                       shared_bytes));
        return (int)ht_max(1, per_sm * device.sm_count);
    }

    bool raise_shared_limit(const void *kernel, size_t shared_bytes);
};

/* Device memory, aligned to 256 bytes, for the work enqueued during this object's lifetime. `data`
 * is nullptr for 0 bytes and after an error. Without a pool the destructor synchronizes. */
struct Scratch {
    Launch &launch;
    void *data = nullptr;

    Scratch(Launch &launch, size_t bytes);
    /* Initializes the memory from `h_source`, which is not read after the constructor returns,
     * even when a captured CUDA graph is replayed. */
    Scratch(Launch &launch, const void *h_source, size_t bytes);
    Scratch(const Scratch &) = delete;
    ~Scratch();
};

/* Returns the kernel's dynamic shared memory, aligned to 16 bytes. */
template <typename T> __device__ __forceinline__ T *get_shared_memory()
{
    extern __shared__ uint4 dynamic_shared[];
    return reinterpret_cast<T *>(dynamic_shared);
}

/* These implement struct ht_kernels. No region is empty. */
void launch_generate(Launch &, const ht_generator &, const ht_array_view &out);
void launch_convert(Launch &, const ht_conversion &, const ht_array_view &in,
                    const ht_array_view &out);
void launch_sum(Launch &, const ht_sum_terms &, const ht_array_view &out);
void launch_bin(Launch &, const ht_bin &, const ht_array_view &in, const ht_array_view &out);
void launch_despike(Launch &, const ht_despike &, const ht_array_view &in,
                    const ht_array_view &out);
void launch_pad(Launch &, const ht_padding &, const ht_array_view &in, const ht_array_view &out);
void launch_plane_fit(Launch &, const ht_plane_fit &, const ht_array_view &in,
                      const ht_array_view &out);
void launch_program(Launch &, const ht_pointwise &, const ht_array_view *operands,
                    const ht_array_view &out);

/* Unless the pass filters z, `in` has the frames of `out`. */
using PassLauncher = void(Launch &, const ht_pass &, const ht_array_view &in,
                          const ht_array_view &out);
PassLauncher launch_taps, launch_box; /* on two axes */
PassLauncher launch_separable_volume; /* those two on three axes */
PassLauncher launch_median, launch_deviation;
PassLauncher launch_mask;     /* HT_PASS_MASK and HT_PASS_MAX_MASK */
PassLauncher launch_extremum; /* HT_PASS_MIN and HT_PASS_MAX */

/* These merge statistics of an input or output into the STATISTICS_PARTIALS entries of
 * `d_partials`. An input `view` may wrap; only its elements in `region` are counted. */
constexpr int STATISTICS_PARTIALS = 512;
void launch_missing_count(Launch &, const ht_port &input, const ht_array_view &view,
                          ht_region region, ht_band_statistics *d_partials);
void launch_output_statistics(Launch &, const ht_port &output, const ht_array_view &view,
                              ht_band_statistics *d_partials);

} // namespace ht
#endif
