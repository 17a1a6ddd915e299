#include "kernels/cuda/device.cuh"

#include <dlfcn.h>
#include <stdio.h>

#include <algorithm>
#include <atomic>
#include <mutex>

namespace ht
{
namespace
{

constexpr int MAX_DEVICES = 64;
constexpr int POOL_RETENTION_DIVISOR = 32; /* between runs a pool retains 1/32 of device memory */

/* The runtime's equivalents of these calls create a context on GPU 0 if the thread has none. */
struct Driver {
    decltype(&cuCtxGetCurrent) get_context = nullptr;
    decltype(&cuCtxSetCurrent) set_context = nullptr;
    decltype(&cuPointerGetAttributes) get_pointer_attributes = nullptr;
    decltype(&cuThreadExchangeStreamCaptureMode) exchange_capture_mode = nullptr;
    bool is_loaded = false;

    Driver()
    {
        void *library = dlopen("libcuda.so.1", RTLD_LAZY);
        const auto load_symbol = [&]<typename Function>(Function &function, const char *name) {
            function = (Function)dlsym(library, name);
            return function != nullptr;
        };
        is_loaded = library && load_symbol(get_context, "cuCtxGetCurrent") &&
                    load_symbol(set_context, "cuCtxSetCurrent") &&
                    load_symbol(get_pointer_attributes, "cuPointerGetAttributes") &&
                    load_symbol(exchange_capture_mode, "cuThreadExchangeStreamCaptureMode");
    }
};

const Driver &get_driver()
{
    static const Driver driver;
    return driver;
}

cudaError_t create_pool(int index, cudaMemPool_t *pool)
{
    cudaMemPoolProps properties = {};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location.type = cudaMemLocationTypeDevice;
    properties.location.id = index;
    size_t free_bytes, total_bytes;
    if (const cudaError_t error = cudaMemGetInfo(&free_bytes, &total_bytes))
        return error;
    if (const cudaError_t error = cudaMemPoolCreate(pool, &properties))
        return error;
    uint64_t retained_bytes = total_bytes / POOL_RETENTION_DIVISOR;
    return cudaMemPoolSetAttribute(*pool, cudaMemPoolAttrReleaseThreshold, &retained_bytes);
}

cudaError_t get_pool(int index, cudaMemPool_t *pool)
{
    static std::mutex lock;
    static cudaMemPool_t pools[MAX_DEVICES];
    if (index >= MAX_DEVICES)
        return cudaErrorInvalidDevice;
    const std::lock_guard guard(lock);
    *pool = pools[index];
    const cudaError_t error = *pool ? cudaSuccess : create_pool(index, pool);
    if (error == cudaSuccess)
        pools[index] = *pool;
    return error;
}

int read_numa_node(const cudaDeviceProp &properties)
{
    char path[64], text[16] = "-1";
    snprintf(path, sizeof path, "/sys/bus/pci/devices/%04x:%02x:%02x.0/numa_node",
             properties.pciDomainID, properties.pciBusID, properties.pciDeviceID);
    if (FILE *file = fopen(path, "re")) {
        (void)!fgets(text, sizeof text, file);
        fclose(file);
    }
    return (int)strtol(text, nullptr, 10);
}

/* The errors after which, according to driver_types.h, all CUDA work of the process fails. They
 * are numbers because older toolkits lack some of the names. */
bool is_sticky_error(cudaError_t error)
{
    constexpr int codes[] = {226, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911};
    return std::ranges::count(codes, (int)error) > 0;
}

const char *get_error_hint(cudaError_t error)
{
    if (is_sticky_error(error))
        return "no GPU is usable until the process restarts";
    if (error == cudaErrorMemoryAllocation)
        return "free some of its memory, or try a smaller --memory";
    if (error == cudaErrorNoKernelImageForDevice || error == cudaErrorUnsupportedPtxVersion)
        return "build with this GPU's compute capability in CUDA_ARCHS";
    return "try --devices cpu";
}

std::atomic<int> pinning_device; /* any initialized device can unpin */
std::atomic<cudaError_t> sticky_error;

} // namespace

/* Relaxed mode permits calls such as pool creation while the host program captures a CUDA graph. */
DeviceScope::DeviceScope(int index)
{
    if (const Driver &driver = get_driver(); driver.is_loaded) {
        driver.get_context(&previous_context);
        has_exchanged_capture_mode =
            driver.exchange_capture_mode(&previous_capture_mode) == CUDA_SUCCESS;
    }
    error = cudaSetDevice(index);
}

DeviceScope::~DeviceScope()
{
    const Driver &driver = get_driver();
    if (has_exchanged_capture_mode)
        driver.exchange_capture_mode(&previous_capture_mode);
    if (driver.is_loaded)
        driver.set_context(previous_context);
}

cudaError_t prepare_device(int index, Device *device)
{
    int sm_count, shared_bytes, supports_pools;
    if (const cudaError_t error =
            cudaDeviceGetAttribute(&sm_count, cudaDevAttrMultiProcessorCount, index))
        return error;
    if (const cudaError_t error =
            cudaDeviceGetAttribute(&shared_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, index))
        return error;
    if (const cudaError_t error =
            cudaDeviceGetAttribute(&supports_pools, cudaDevAttrMemoryPoolsSupported, index))
        return error;
    *device = {index, sm_count, (size_t)shared_bytes, nullptr};
    return supports_pools ? get_pool(index, &device->pool) : cudaSuccess;
}

/* The query fails if the driver is not initialized, and then no device memory exists. */
int find_owning_device(const void *address)
{
    CUpointer_attribute attributes[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                        CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
    unsigned memory_type = 0, is_managed = 0;
    int device = -1;
    void *values[] = {&memory_type, &is_managed, &device};
    const Driver &driver = get_driver();
    if (!driver.is_loaded || driver.get_pointer_attributes(HT_COUNT(attributes), attributes, values,
                                                           (CUdeviceptr)address) != CUDA_SUCCESS)
        return -1;
    return memory_type == CU_MEMORYTYPE_DEVICE || is_managed ? device : -1;
}

int report_error(cudaError_t error, int device, ht_error *err)
{
    if (error == cudaSuccess)
        return HT_OK;
    if (is_sticky_error(error))
        sticky_error = error;
    return ht_fail(err, HT_FAILED, "cuda:%d failed: %s; %s", device, cudaGetErrorString(error),
                   get_error_hint(error));
}

bool has_fatal_error()
{
    return sticky_error != cudaSuccess;
}

int count_devices(ht_error *err)
{
    int count = 0;
    const cudaError_t error = has_fatal_error() ? sticky_error.load() : cudaGetDeviceCount(&count);
    if (error == cudaSuccess)
        return count;
    if (error == cudaErrorInsufficientDriver)
        ht_record_error(err, HT_FAILED, "no NVIDIA driver for CUDA %d was found",
                        CUDART_VERSION / 1000);
    else if (is_sticky_error(error))
        ht_record_error(err, HT_FAILED, "%s; %s", cudaGetErrorString(error), get_error_hint(error));
    else
        ht_record_error(err, HT_FAILED, "%s", cudaGetErrorString(error));
    return 0;
}

int describe_device(int index, ht_device_info *info, ht_error *err)
{
    cudaDeviceProp properties;
    if (const cudaError_t error = cudaGetDeviceProperties(&properties, index))
        return report_error(error, index, err);
    snprintf(info->name, sizeof info->name, "%.*s", (int)sizeof info->name - 1, properties.name);
    info->memory_bytes = properties.totalGlobalMem;
    info->numa_node = read_numa_node(properties);
    return HT_OK;
}

int start_device(int index, ht_error *err)
{
    const DeviceScope scope(index);
    Device device;
    return report_error(scope.error ? scope.error : prepare_device(index, &device), index, err);
}

bool pin_memory(int device, void *memory, size_t bytes)
{
    const DeviceScope scope(device);
    if (scope.error || cudaHostRegister(memory, bytes, cudaHostRegisterPortable))
        return false;
    pinning_device = device;
    return true;
}

void unpin_memory(void *memory)
{
    const DeviceScope scope(pinning_device);
    if (!scope.error)
        cudaHostUnregister(memory);
}

} // namespace ht
