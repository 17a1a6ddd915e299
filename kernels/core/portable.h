/* Macros for headers that both the C and the CUDA compiler read. */
#ifndef HT_KERNELS_CORE_PORTABLE_H
#define HT_KERNELS_CORE_PORTABLE_H

#ifdef __CUDACC__
#define HT_INLINE static __host__ __device__ __forceinline__
#else
#define HT_INLINE static inline __attribute__((always_inline, unused))
#endif

#ifdef __cplusplus
#define HT_BEGIN_C extern "C" {
#define HT_END_C }
#else
#define HT_BEGIN_C
#define HT_END_C
#endif

#define HT_COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

#endif
