#include "kernels/cpu/isa.h"

#include <stdlib.h>
#include <string.h>

const char *ht_isa_get_name(enum ht_isa isa)
{
    static const char *const names[HT_ISA_COUNT] = {"baseline", "avx2", "avx512"};
    return names[isa];
}

const struct ht_cpu_kernels *ht_isa_get_kernels(enum ht_isa isa)
{
#ifdef __x86_64__
    /* Every processor with these two also has F16C. */
    const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                          __builtin_cpu_supports("bmi2");
    if (isa == HT_AVX2 && has_avx2)
        return &ht_cpu_kernels_avx2;
    if (isa == HT_AVX512 && has_avx2 && __builtin_cpu_supports("avx512vl") &&
        __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq"))
        return &ht_cpu_kernels_avx512;
#endif
    return isa == HT_BASELINE ? &ht_cpu_kernels_baseline : nullptr;
}

int ht_isa_select(enum ht_isa *isa, struct ht_error *err)
{
    const char *limit = getenv("HALOTILE_ISA");
    const bool has_limit = limit && *limit;
    *isa = HT_BASELINE;
    for (enum ht_isa next = HT_BASELINE; next < HT_ISA_COUNT; next++) {
        if (ht_isa_get_kernels(next))
            *isa = next;
        if (has_limit && strcmp(limit, ht_isa_get_name(next)) == 0)
            return HT_OK;
    }
    if (!has_limit)
        return HT_OK;
    *isa = HT_BASELINE;
    return ht_fail(err, HT_USAGE, "HALOTILE_ISA=%s is unknown; use baseline, avx2 or avx512",
                   limit);
}
