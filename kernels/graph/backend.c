/* The only file that depends on which backends were built. */
#include "kernels/graph/backend.h"

#include <glob.h>
#include <stdlib.h>

#ifdef HT_HAVE_CUDA
extern const struct ht_backend ht_cuda_backend;
#endif

const struct ht_backend *ht_get_gpu_backend(void)
{
#ifdef HT_HAVE_CUDA
    return &ht_cuda_backend;
#else
    return nullptr;
#endif
}

int ht_estimate_gpu_count(void)
{
    glob_t device_files; /* WSL has one node, dxg, for all its GPUs */
    if (!ht_get_gpu_backend() ||
        glob("/dev/{nvidia[0-9]*,dxg}", GLOB_BRACE, nullptr, &device_files) != 0)
        return 0;
    int64_t count = (int64_t)device_files.gl_pathc;
    globfree(&device_files);
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (visible) {
        int64_t visible_count = *visible != '\0' && *visible != '-';
        for (; visible_count && *visible; visible++)
            visible_count += *visible == ',';
        count = ht_min(count, visible_count);
    }
    return (int)count;
}
