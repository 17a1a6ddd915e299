#include "kernels/cpu/selection.h"

#include <assert.h>
#include <string.h>

#include "kernels/graph/kernels.h"

enum {
    MAX_ROWS = HT_MAX_NETWORK_MEMBERS + HT_MAX_GROUP_WINDOWS - 1,
    MAX_INPUTS = HT_MAX_NETWORK_MEMBERS * HT_MAX_GROUP_WINDOWS,
    NO_SLOT = UINT16_MAX,
    DISCARD = 0 /* the slot for unused results */
};

/* The network is built in single-assignment form: every exchange defines two new values. Slots are
 * assigned afterwards. */
struct sorted {
    int count;
    const uint16_t *values;
};

struct builder {
    int rows, cols;
    struct ht_exchange *exchanges;
    int exchange_count, value_count;
    uint16_t *list_space; /* free space for further lists */
    uint16_t results[HT_MAX_NETWORK_MEMBERS];
    const uint16_t *sorted_rows[MAX_ROWS][HT_MAX_GROUP_WINDOWS]; /* by first row and count */
};

static int count_inputs(struct ht_selection_request request)
{
    return (request.rows + request.windows - 1) * request.cols;
}

/* An upper bound on exchanges, and on the entries of all lists. A test checks every window size. */
static int get_max_exchanges(struct ht_selection_request request)
{
    return 32 * count_inputs(request);
}

static int get_max_values(struct ht_selection_request request)
{
    return count_inputs(request) + 2 * get_max_exchanges(request);
}

size_t ht_selection_get_bytes(struct ht_selection_request request)
{
    return (size_t)get_max_exchanges(request) * sizeof(struct ht_exchange) +
           (size_t)get_max_values(request) * sizeof(uint16_t);
}

int ht_selection_get_max_slots(struct ht_selection_request request)
{
    return 4 * count_inputs(request);
}

static void add_exchange(struct builder *builder, uint16_t *low, uint16_t *high)
{
    const uint16_t new_value = (uint16_t)builder->value_count;
    builder->exchanges[builder->exchange_count++] =
        (struct ht_exchange){*low, *high, new_value, new_value + 1};
    builder->value_count += 2;
    *low = new_value;
    *high = new_value + 1;
}

/* Batcher's odd-even merge, as if both lists were padded outwards to the same power of two. */
static struct sorted merge_lists(struct builder *builder, struct sorted a, struct sorted b)
{
    if (a.count == 0 || b.count == 0)
        return a.count == 0 ? b : a;
    uint16_t *values = builder->list_space;
    const int count = a.count + b.count;
    builder->list_space += count;
    memcpy(values, a.values, (size_t)a.count * sizeof *values);
    memcpy(values + a.count, b.values, (size_t)b.count * sizeof *values);
    int half = 1;
    while (half < a.count || half < b.count)
        half *= 2;
    for (int gap = half; gap >= 1; gap /= 2)
        for (int i = 0; i + gap < count; i++)
            if (gap == half || (i + half - a.count) & gap)
                add_exchange(builder, &values[i], &values[i + gap]);
    return (struct sorted){count, values};
}

static struct sorted sort_inputs(struct builder *builder, int first, int count)
{
    if (count == 1) {
        *builder->list_space = (uint16_t)first;
        return (struct sorted){1, builder->list_space++};
    }
    const struct sorted left = sort_inputs(builder, first, count / 2);
    return merge_lists(builder, left, sort_inputs(builder, first + count / 2, count - count / 2));
}

static struct sorted sort_rows(struct builder *builder, int first, int count)
{
    assert(first >= 0 && count >= 0);
    if (count == 0)
        return (struct sorted){0, builder->list_space};
    /* Only short runs of rows occur twice. */
    const uint16_t *uncached = nullptr;
    const uint16_t **cached =
        count < HT_MAX_GROUP_WINDOWS ? &builder->sorted_rows[first][count] : &uncached;
    if (!*cached && count == 1) {
        *cached = sort_inputs(builder, first * builder->cols, builder->cols).values;
    } else if (!*cached) {
        const struct sorted upper = sort_rows(builder, first, count / 2);
        *cached =
            merge_lists(builder, upper, sort_rows(builder, first + count / 2, count - count / 2))
                .values;
    }
    return (struct sorted){count * builder->cols, *cached};
}

/* The rows [top, bottom) shared by several windows. Of their elements only `candidates` can still
 * be a result, which has index `rank` among the candidates and the elements not yet merged. */
struct core {
    int top, bottom, rank;
    struct sorted candidates;
};

static struct core grow_core(struct builder *builder, struct core core, int top, int bottom)
{
    if (core.top >= core.bottom)
        core.top = core.bottom = top;
    struct sorted all =
        merge_lists(builder, core.candidates, sort_rows(builder, top, core.top - top));
    all = merge_lists(builder, all, sort_rows(builder, core.bottom, bottom - core.bottom));
    const int remaining = (builder->rows - (bottom - top)) * builder->cols;
    const int first = (int)ht_max(0, core.rank - remaining);
    const int end = (int)ht_min(all.count, core.rank + 1);
    return (struct core){top, bottom, core.rank - first, {end - first, all.values + first}};
}

static void select_ranks(struct builder *builder, struct core core, int first, int count)
{
    const int top = first + count - 1, bottom = first + builder->rows;
    if (count == 1) {
        builder->results[first] = *grow_core(builder, core, top, bottom).candidates.values;
        return;
    }
    /* Merging a small core a second time costs more than sharing it saves. */
    if (2 * (bottom - top) >= builder->rows)
        core = grow_core(builder, core, top, bottom);
    select_ranks(builder, core, first, count / 2);
    select_ranks(builder, core, first + count / 2, count - count / 2);
}

struct slots {
    uint16_t *value_slots;
    uint16_t unused[4 * MAX_INPUTS];
    int unused_count, count;
};

static uint16_t acquire_slot(struct slots *slots, uint16_t value)
{
    if (slots->value_slots[value] == NO_SLOT)
        slots->value_slots[value] = slots->unused_count > 0 ? slots->unused[--slots->unused_count]
                                                            : (uint16_t)slots->count++;
    return slots->value_slots[value];
}

static uint16_t release_slot(struct slots *slots, uint16_t value)
{
    const uint16_t slot = slots->value_slots[value];
    if (slot == NO_SLOT)
        return DISCARD;
    slots->unused[slots->unused_count++] = slot;
    return slot;
}

/* Slot allocation by a backward scan: a value acquires a slot at its last use and releases it at
 * its definition. Exchanges that no result depends on are removed. */
static struct ht_selection_network assign_slots(const struct builder *builder, int result_count,
                                                uint16_t *value_slots)
{
    struct slots slots = {.value_slots = value_slots, .count = DISCARD + 1};
    memset(value_slots, 0xff, (size_t)builder->value_count * sizeof *value_slots);
    struct ht_selection_network selection = {.input_slots = value_slots};
    for (int i = 0; i < result_count; i++)
        selection.result_slots[i] = acquire_slot(&slots, builder->results[i]);
    struct ht_exchange *kept = builder->exchanges + builder->exchange_count;
    for (int i = builder->exchange_count - 1; i >= 0; i--) {
        const struct ht_exchange values = builder->exchanges[i];
        const uint16_t high = release_slot(&slots, values.high),
                       low = release_slot(&slots, values.low);
        if (low == DISCARD && high == DISCARD)
            continue;
        const uint16_t a = acquire_slot(&slots, values.a);
        *--kept = (struct ht_exchange){a, acquire_slot(&slots, values.b), low, high};
        selection.exchange_count++;
    }
    selection.exchanges = kept;
    selection.slot_count = slots.count;
    return selection;
}

struct ht_selection_network ht_selection_build(struct ht_selection_request request, void *memory)
{
    struct builder builder = {.rows = request.rows,
                              .cols = request.cols,
                              .exchanges = memory,
                              .value_count = count_inputs(request)};
    uint16_t *lists = (uint16_t *)(builder.exchanges + get_max_exchanges(request));
    builder.list_space = lists;
    const bool sorts = request.rank == HT_ALL_RANKS;
    if (sorts)
        memcpy(builder.results, sort_rows(&builder, 0, 1).values,
               (size_t)request.cols * sizeof *builder.results);
    else
        select_ranks(&builder, (struct core){.rank = request.rank, .candidates = {0, lists}}, 0,
                     request.windows);
    /* The slots reuse the lists' memory. */
    return assign_slots(&builder, sorts ? request.cols : request.windows, lists);
}
