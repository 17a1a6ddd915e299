/* Identity functions that force the compiler to keep a value in a register. Otherwise it recomputes
 * addresses in every loop iteration, and each such instruction displaces an FMA. */
#ifndef HT_KERNELS_CUDA_TAPS_REGISTERS_CUH
#define HT_KERNELS_CUDA_TAPS_REGISTERS_CUH

#include <cuda_runtime.h>

namespace ht
{

template <typename Integer> __device__ __forceinline__ Integer keep_in_register(Integer value)
{
#ifdef __CUDA_ARCH__
    if constexpr (sizeof(Integer) == 8)
        asm volatile("" : "+l"(value));
    else
        asm volatile("" : "+r"(value));
#endif
    return value;
}

template <typename T> __device__ __forceinline__ T *keep_global_address(T *address)
{
#ifdef __CUDA_ARCH__
    address = (T *)__cvta_global_to_generic(keep_in_register(__cvta_generic_to_global(address)));
#endif
    return address;
}

template <typename T> __device__ __forceinline__ T *keep_shared_address(T *address)
{
#ifdef __CUDA_ARCH__
    address = (T *)__cvta_shared_to_generic(
        keep_in_register((unsigned)__cvta_generic_to_shared(address)));
#endif
    return address;
}

} // namespace ht
#endif
