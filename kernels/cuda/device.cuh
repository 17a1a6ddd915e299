/* GPU enumeration, initialization, contexts and error reporting. */
#ifndef HT_KERNELS_CUDA_DEVICE_CUH
#define HT_KERNELS_CUDA_DEVICE_CUH

#include <cuda.h>

#include "kernels/cuda/launch.cuh"
#include "kernels/graph/backend.h"

namespace ht
{

/* Makes a GPU current on this thread, initializing it if necessary, until the end of the scope.
 * If `error` is set, make no runtime call in the scope: it would create a context on GPU 0. */
class DeviceScope
{
  public:
    explicit DeviceScope(int index);
    DeviceScope(const DeviceScope &) = delete;
    ~DeviceScope();

    cudaError_t error;

  private:
    CUcontext previous_context = nullptr;
    CUstreamCaptureMode previous_capture_mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    bool has_exchanged_capture_mode = false;
};

/* Fills `device` for the current GPU. The first call creates its memory pool, if it supports pools;
 * the pool lasts as long as the process. */
cudaError_t prepare_device(int index, Device *device);

/* Returns the GPU that owns `address`, or -1 for host memory. Creates no context. */
int find_owning_device(const void *address);

/* Returns HT_OK for cudaSuccess; otherwise records `error` in `err` and returns HT_FAILED. */
int report_error(cudaError_t error, int device, ht_error *err);

/* Entries of struct ht_backend. */
int count_devices(ht_error *err);
int describe_device(int index, ht_device_info *info, ht_error *err);
int start_device(int index, ht_error *err);
bool pin_memory(int device, void *memory, size_t bytes);
void unpin_memory(void *memory);
bool has_fatal_error();

} // namespace ht
#endif
