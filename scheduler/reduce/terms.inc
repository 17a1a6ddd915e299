/* Included by accumulators.c once for each dtype, with TERM and its limits TERM_MIN and TERM_MAX.
 * The loops run on tiles of up to TILE_LANES lanes and TILE_TERMS terms. */

#define IS_REAL ((TERM)0.5 != 0)
#define MAY_BE_MISSING(tile) (IS_REAL || (tile)->has_nodata)
#define TERM_LINE(tile, term) ((const TERM *)(tile)->terms.data + (term) * (tile)->terms.stride)
/* Runs a statement on each `value` of each lane `i`. Taking several terms in one loop keeps a
 * lane's state in a register. */
#define FOR_EACH_TERM(tile, unrolls, ...)                                              \
    {                                                                                  \
        int64_t term = 0;                                                              \
        for (; (unrolls) && term + 4 <= (tile)->terms.count; term += 4) {              \
            const TERM *a = TERM_LINE(tile, term), *b = TERM_LINE(tile, term + 1);     \
            const TERM *c = TERM_LINE(tile, term + 2), *d = TERM_LINE(tile, term + 3); \
            _Pragma("omp simd") for (int64_t i = 0; i < lane_count; i++)               \
            {                                                                          \
                const TERM second = b[i], third = c[i], fourth = d[i];                 \
                TERM value = a[i];                                                     \
                __VA_ARGS__;                                                           \
                value = second;                                                        \
                __VA_ARGS__;                                                           \
                value = third;                                                         \
                __VA_ARGS__;                                                           \
                value = fourth;                                                        \
                __VA_ARGS__;                                                           \
            }                                                                          \
        }                                                                              \
        for (; term < (tile)->terms.count; term++) {                                   \
            const TERM *line = TERM_LINE(tile, term);                                  \
            _Pragma("omp simd") for (int64_t i = 0; i < lane_count; i++)               \
            {                                                                          \
                const TERM value = line[i];                                            \
                __VA_ARGS__;                                                           \
            }                                                                          \
        }                                                                              \
    }

/* Without a nodata value, a real dtype has NaN in its place. */
HT_INLINE bool TYPED(is_missing)(bool may_be_missing, TERM nodata, TERM value)
{
    const TERM same = value;
    return may_be_missing & ((value != same) | (value == nodata));
}

HT_INLINE TERM TYPED(get_nodata)(const struct ht_value_encoding *encoding)
{
    const union ht_value nodata = encoding->nodata_values[0];
    if (encoding->nodata_count == 0)
        return IS_REAL ? (TERM)get_nan() : 0;
    return ht_dtype_is_int64(encoding->dtype) ? (TERM)nodata.i64 : (TERM)nodata.real;
}

HT_INLINE void TYPED(add_sums)(bool may_be_missing, TERM nodata, const struct tile *tile)
{
    const int64_t lane_count = tile->terms.lane_count;
    double *restrict sums = tile->accumulators->sums + tile->terms.first_lane;
    if (sizeof(TERM) > 2) {
        FOR_EACH_TERM(tile, !may_be_missing,
                      sums[i] += TYPED(is_missing)(may_be_missing, nodata, value) ? 0 : value)
        return;
    }
    int32_t partials[TILE_LANES] = {}; /* exact, as the same sums are in double */
    FOR_EACH_TERM(tile, !may_be_missing,
                  partials[i] +=
                  TYPED(is_missing)(may_be_missing, nodata, value) ? 0 : (int32_t)value)
#pragma omp simd
    for (int64_t i = 0; i < lane_count; i++)
        sums[i] += partials[i];
}

HT_INLINE void TYPED(add_squares)(bool may_be_missing, TERM nodata, const struct tile *tile)
{
    const int64_t lane_count = tile->terms.lane_count, first = tile->terms.first_lane;
    double *restrict sums = tile->accumulators->sums + first;
    double *restrict squares = tile->accumulators->squares + first;
    double *restrict shifts = tile->accumulators->shifts + first;
    FOR_EACH_TERM(tile, !may_be_missing, {
        const bool is_valid = !TYPED(is_missing)(may_be_missing, nodata, value);
        const double number = (double)value, previous = shifts[i];
        const double shift = (is_valid & (previous != previous)) ? number : previous;
        const double difference = (is_valid ? number : 0) - (is_valid ? shift : 0);
        shifts[i] = shift;
        sums[i] += difference;
        squares[i] += difference * difference;
    })
}

HT_INLINE void TYPED(add_extrema)(bool may_be_missing, TERM nodata, const struct tile *tile)
{
    const int64_t lane_count = tile->terms.lane_count;
    TERM *restrict extrema = (TERM *)tile->accumulators->values + tile->terms.first_lane;
    if (tile->accumulators->rules->method == HT_AGGREGATE_MAX) {
        FOR_EACH_TERM(tile, !may_be_missing, {
            const TERM candidate =
                TYPED(is_missing)(may_be_missing, nodata, value) ? TERM_MIN : value;
            const TERM previous = extrema[i];
            extrema[i] = candidate > previous ? candidate : previous;
        })
    } else {
        FOR_EACH_TERM(tile, !may_be_missing, {
            const TERM candidate =
                TYPED(is_missing)(may_be_missing, nodata, value) ? TERM_MAX : value;
            const TERM previous = extrema[i];
            extrema[i] = candidate < previous ? candidate : previous;
        })
    }
}

HT_INLINE void TYPED(add_terms)(bool may_be_missing, TERM nodata, const struct tile *tile)
{
    const enum ht_aggregate method = tile->accumulators->rules->method;
    if (method == HT_AGGREGATE_MEAN || method == HT_AGGREGATE_SUM)
        TYPED(add_sums)(may_be_missing, nodata, tile);
    else if (method == HT_AGGREGATE_STD)
        TYPED(add_squares)(may_be_missing, nodata, tile);
    else if (method != HT_AGGREGATE_COUNT)
        TYPED(add_extrema)(may_be_missing, nodata, tile);
}

HT_INLINE bool TYPED(count_missing)(TERM nodata, const struct tile *tile)
{
    const int64_t lane_count = tile->terms.lane_count;
    COUNTER counts[TILE_LANES] = {}, any = 0;
    FOR_EACH_TERM(tile, true, counts[i] += TYPED(is_missing)(true, nodata, value))
#pragma omp simd reduction(| : any)
    for (int64_t i = 0; i < lane_count; i++)
        any |= counts[i];
    int64_t *restrict totals = tile->accumulators->missing_counts + tile->terms.first_lane;
    if (!any)
        return false;
#pragma omp simd
    for (int64_t i = 0; i < lane_count; i++)
        totals[i] += (int64_t)counts[i];
    return true;
}

VECTORIZED static void TYPED(add_tile)(const struct tile *tile)
{
    const TERM nodata = TYPED(get_nodata)(&tile->accumulators->rules->terms);
    if (MAY_BE_MISSING(tile) && TYPED(count_missing)(nodata, tile))
        TYPED(add_terms)(true, nodata, tile);
    else
        TYPED(add_terms)(false, nodata, tile);
}

static void TYPED(initialize_extrema)(void *values, bool is_max, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        ((TERM *)values)[i] = is_max ? TERM_MIN : TERM_MAX;
}

static void TYPED(store_extremum)(const struct ht_accumulators *accumulators, int64_t index,
                                  bool is_missing, void *results)
{
    const TERM *lanes = (const TERM *)accumulators->values + index * accumulators->lane_count;
    const bool is_max = accumulators->rules->method == HT_AGGREGATE_MAX;
    TERM extremum = lanes[0];
    for (int64_t i = 1; i < accumulators->lane_count; i++)
        extremum = (is_max ? lanes[i] > extremum : lanes[i] < extremum) ? lanes[i] : extremum;
    ((TERM *)results)[index] =
        is_missing ? TYPED(get_nodata)(&accumulators->rules->results) : extremum;
}

/* Keys are consecutive integers in the order of the values. */
HT_INLINE int64_t TYPED(encode_key)(TERM value)
{
    if (!IS_REAL)
        return (int64_t)value ^ (TERM_MIN == 0 && sizeof value == 8 ? INT64_MIN : 0);
    int32_t narrow = 0;
    int64_t bits = 0;
    memcpy(sizeof value == 4 ? (void *)&narrow : &bits, &value, sizeof value);
    return sizeof value == 4 ? narrow ^ (narrow >> 31 & INT32_MAX)
                             : bits ^ (bits >> 63 & INT64_MAX);
}

HT_INLINE TERM TYPED(decode_key)(int64_t key)
{
    if (!IS_REAL)
        return (TERM)(key ^ (TERM_MIN == 0 && sizeof(TERM) == 8 ? INT64_MIN : 0));
    const int32_t narrow = (int32_t)key ^ ((int32_t)key >> 31 & INT32_MAX);
    const int64_t bits = key ^ (key >> 63 & INT64_MAX);
    TERM value;
    memcpy(&value, sizeof value == 4 ? (const void *)&narrow : &bits, sizeof value);
    return value;
}

HT_INLINE int64_t TYPED(count_up_to)(const TERM *values, int64_t count, TERM limit)
{
    enum { BATCH = 1 << 14 };
    int64_t total = 0;
    for (int64_t first = 0; first < count; first += BATCH) {
        typeof(_Generic((COUNTER)0, uint8_t: (uint16_t)0, default: (COUNTER)0)) partial = 0;
#pragma omp simd reduction(+ : partial)
        for (int64_t i = first; i < ht_min(first + BATCH, count); i++)
            partial += values[i] <= limit;
        total += (int64_t)partial;
    }
    return total;
}

/* Gives the greatest value up to `limit`, and the least above it. */
HT_INLINE void TYPED(find_neighbors)(const TERM *values, int64_t count, TERM limit, TERM *below,
                                     TERM *above)
{
    TERM low = TERM_MIN, high = TERM_MAX;
#pragma omp simd reduction(max : low) reduction(min : high)
    for (int64_t i = 0; i < count; i++) {
        const TERM lower = values[i] <= limit ? values[i] : TERM_MIN;
        const TERM upper = values[i] > limit ? values[i] : TERM_MAX;
        low = lower > low ? lower : low;
        high = upper < high ? upper : high;
    }
    *below = low;
    *above = high;
}

/* Bisects the range of keys with vectorized counts, which beats a selection that branches. */
VECTORIZED static double TYPED(find_median)(const struct ht_reduction_rules *rules, void *terms)
{
    TERM *values = terms, min = TERM_MAX, max = TERM_MIN;
    const TERM nodata = TYPED(get_nodata)(&rules->terms);
    const bool may_be_missing = IS_REAL || rules->terms.nodata_count > 0;
    int64_t count = may_be_missing ? 0 : rules->term_count;
    for (int64_t i = 0; may_be_missing && i < rules->term_count; i++) {
        values[count] = values[i];
        count += !TYPED(is_missing)(true, nodata, values[count]);
    }
    if (count == 0 || (rules->spreads_missing && count < rules->term_count))
        return get_nan();
#pragma omp simd reduction(min : min) reduction(max : max)
    for (int64_t i = 0; i < count; i++) {
        min = values[i] < min ? values[i] : min;
        max = values[i] > max ? values[i] : max;
    }
    const int64_t lower_count = (count + 1) / 2;
    int64_t low = TYPED(encode_key)(min), high = TYPED(encode_key)(max), high_count = count;
    while (low < high && high_count > lower_count) {
        const int64_t middle = low + (int64_t)(((uint64_t)high - (uint64_t)low) / 2);
        const int64_t middle_count = TYPED(count_up_to)(values, count, TYPED(decode_key)(middle));
        low = middle_count < lower_count ? middle + 1 : low;
        high = middle_count < lower_count ? high : middle;
        high_count = middle_count < lower_count ? high_count : middle_count;
    }
    TERM below, above;
    TYPED(find_neighbors)(values, count, TYPED(decode_key)(high), &below, &above);
    return compute_midpoint((double)below, (double)(high_count > count / 2 ? below : above));
}

static const struct dtype_methods TYPED(methods) = {TYPED(add_tile), TYPED(initialize_extrema),
                                                    TYPED(store_extremum), TYPED(find_median)};

#undef TERM
#undef TERM_MIN
#undef TERM_MAX
#undef COUNTER
#undef IS_REAL
#undef MAY_BE_MISSING
#undef TERM_LINE
#undef FOR_EACH_TERM
