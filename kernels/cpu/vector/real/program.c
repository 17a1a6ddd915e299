/* Interprets a program one tile at a time. Each instruction is a vectorized loop over the tile, and
 * every slot of a tile stays in L1. */

/* GCC turns related selections into branches that it then cannot vectorize. */
#ifndef __clang__
#pragma GCC optimize("no-thread-jumps")
#endif

#include "kernels/cpu/vector/program.h"

#include "kernels/common/functions.h"
#include "kernels/cpu/vector/simd.h"

enum {
    MAX_VIEWS = HT_MAX_PROGRAM_OPERANDS + HT_MAX_PROGRAM_TABLES,
    ARENA_ELEMENTS = 24 * 1024 / sizeof(element),
    MAX_TILE_ELEMENTS = 2048 / sizeof(element)
};
static_assert(ARENA_ELEMENTS >= HT_SLOT_COUNT * LINE_ELEMENTS, "each slot needs a cache line");

/* Instructions */

/* `out` may equal an operand, which leaves the iterations independent. */
HT_INLINE void apply_to_tile(enum ht_function function, bool may_be_large, const element *a,
                             const element *b, const element *c, element *out, int64_t count)
{
#pragma GCC ivdep
    for (int64_t i = 0; i < count; i++)
        out[i] = TYPED(ht_apply_function)(function, a[i], b[i], c[i], may_be_large);
}

HT_INLINE bool has_large_angle(enum ht_function function, const element *angles, int64_t count)
{
    element_key large_count = 0;
    if (function == HT_FUNCTION_SIN || function == HT_FUNCTION_COS || function == HT_FUNCTION_TAN)
        for (int64_t i = 0; i < count; i++)
            large_count += ht_is_large_angle(angles[i]);
    return large_count > 0;
}

typedef void tile_function(const element *a, const element *b, const element *c, element *out,
                           int64_t count);

#define DEFINE_TILE_FUNCTION(function, operand_count, cost)                            \
    static void apply_##function(const element *a, const element *b, const element *c, \
                                 element *out, int64_t count)                          \
    {                                                                                  \
        if (has_large_angle(function, a, count))                                       \
            apply_to_tile(function, true, a, b, c, out, count);                        \
        else                                                                           \
            apply_to_tile(function, false, a, b, c, out, count);                       \
    }
#define LIST_TILE_FUNCTION(function, operand_count, cost) apply_##function,

HT_FOR_EACH_FUNCTION(DEFINE_TILE_FUNCTION)
static tile_function *const tile_functions[] = {HT_FOR_EACH_FUNCTION(LIST_TILE_FUNCTION)};

/* Tiles */

/* Part of one row, or several whole rows, relative to the output's region. */
struct tile {
    int64_t frame, row, col, row_count, col_count;
};

struct interpreter {
    struct ht_cpu_context *context;
    const struct ht_pointwise *pointwise;
    const struct ht_array_view *out;
    struct ht_statistics_accumulator *statistics; /* may be nullptr */
    bool streams;
    int view_count;
    int64_t tile_elements, tile_rows;
    size_t part_elements; /* to prefetch from each view before each part of an instruction */
    struct ht_array_view views[MAX_VIEWS];
    element *buffers[MAX_VIEWS]; /* for tiles that must be decoded, gathered or broadcast */
    element *slots[HT_SLOT_COUNT];
    alignas(HT_CACHE_LINE_BYTES) element arena[ARENA_ELEMENTS];
};

static void fill_elements(element *elements, element value, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        elements[i] = value;
}

static void allocate_slots(struct interpreter *interpreter, const struct ht_program_code *code)
{
    const int slot_count = interpreter->view_count + code->constant_count + code->register_count;
    const int64_t count = interpreter->tile_elements =
        ht_min(ARENA_ELEMENTS / slot_count / LINE_ELEMENTS * LINE_ELEMENTS, MAX_TILE_ELEMENTS);
    element *next = interpreter->arena;
    for (int i = 0; i < interpreter->view_count; i++, next += count)
        interpreter->buffers[i] = next;
    for (int i = 0; i < code->register_count; i++, next += count)
        interpreter->slots[HT_SLOT_REGISTER + i] = next;
    for (int i = 0; i < code->constant_count; i++, next += count) {
        interpreter->slots[HT_SLOT_CONSTANT + i] = next;
        fill_elements(next, (element)code->constants[i], count);
    }
}

static char *locate_row(const struct ht_array_view *view, const struct tile *tile, int64_t row)
{
    const int64_t col = view->region.cols.count > 1 ? tile->col : 0;
    return (char *)ht_view_get_row(view, tile->frame, tile->row + row) +
           col * (int64_t)ht_dtype_get_size(view->dtype);
}

/* Returns the tile of a view: in place if its elements are adjacent and need no decoding. */
static element *load_tile(const struct interpreter *interpreter, int index, const struct tile *tile)
{
    const struct ht_array_view *view = &interpreter->views[index];
    const struct ht_conversion *decoding = index < interpreter->pointwise->program->operand_count
                                               ? interpreter->pointwise->decodings[index]
                                               : nullptr;
    const bool repeats = view->region.cols.count < interpreter->out->region.cols.count;
    const bool is_one_run =
        !repeats && (tile->row_count == 1 || view->row_stride == tile->col_count);
    if (is_one_run && !decoding)
        return (element *)locate_row(view, tile, 0);
    const int64_t step = is_one_run ? tile->row_count : 1;
    const int64_t count = repeats ? 1 : step * tile->col_count;
    for (int64_t row = 0; row < tile->row_count; row += step) {
        element *elements = interpreter->buffers[index] + row * tile->col_count;
        if (decoding)
            ht_convert_elements(decoding, locate_row(view, tile, row), elements, count,
                                &interpreter->context->counters);
        else
            memcpy(elements, locate_row(view, tile, row), (size_t)count * sizeof *elements);
        if (repeats)
            fill_elements(elements, *elements, tile->col_count);
    }
    return interpreter->buffers[index];
}

/* Copies `results` with canonical NaNs. Returns a copy of those that is in cache. */
HT_INLINE const element *store_elements(element *results, element *out, int64_t count, bool streams)
{
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        const velement elements = canonicalize_nans(load_vector(results + i));
        if (streams)
            store_vector(results + i, elements);
        store_output(out + i, elements, streams);
    }
    for (; i < count; i++)
        out[i] = TYPED(ht_canonicalize_nan)(results[i]);
    return streams ? results : out;
}

static void store_tile(const struct interpreter *interpreter, const struct tile *tile,
                       element *results)
{
    const struct ht_array_view *out = interpreter->out;
    const struct ht_shape shape = interpreter->pointwise->program->shape;
    const struct ht_conversion *encoding = interpreter->pointwise->encoding;
    const bool is_one_run = out->row_stride == tile->col_count && tile->col_count == shape.cols;
    const int64_t step = is_one_run ? tile->row_count : 1, count = step * tile->col_count;
    for (int64_t row = 0; row < tile->row_count; row += step, results += count) {
        void *stored = locate_row(out, tile, row);
        const void *cached = stored;
        if (encoding)
            ht_convert_elements(encoding, results, stored, count, &interpreter->context->counters);
        else if (interpreter->streams && (uintptr_t)stored % HT_CACHE_LINE_BYTES == 0 &&
                 count % LINE_ELEMENTS == 0)
            cached = store_elements(results, stored, count, true);
        else
            store_elements(results, stored, count, false);
        const int64_t array_row = (out->region.frames.start + tile->frame) * shape.rows +
                                  out->region.rows.start + tile->row + row;
        if (interpreter->statistics)
            ht_add_statistics(interpreter->statistics, cached,
                              array_row * shape.cols + out->region.cols.start + tile->col, count);
    }
}

/* A core supports few outstanding cache misses. So that the next tile arrives during the
 * arithmetic, an instruction runs in parts of equal cost, and a few lines are requested before
 * each. */
static int count_parts(const struct ht_instruction *instruction)
{
#define LIST_PART_COUNT(function, operand_count, cost) (cost) < 10 ? 1 : (cost) < 20 ? 2 : 4,
    static const uint8_t part_counts[] = {HT_FOR_EACH_FUNCTION(LIST_PART_COUNT)};
    return part_counts[instruction->function];
}

/* The bytes of the next tile in one view, from which `step` are requested at a time. */
struct byte_stream {
    uintptr_t next, end, step;
};

static int list_streams(const struct interpreter *interpreter, const struct tile *next,
                        struct byte_stream *streams)
{
    int count = 0;
    for (uint32_t mask = interpreter->pointwise->program->input_mask; mask; mask &= mask - 1) {
        const struct ht_array_view *view = &interpreter->views[__builtin_ctz(mask)];
        const uintptr_t start = (uintptr_t)locate_row(view, next, 0);
        const size_t element_bytes = ht_dtype_get_size(view->dtype);
        if (view->region.cols.count > 1)
            streams[count++] = (struct byte_stream){
                start, start + (size_t)(next->row_count * next->col_count) * element_bytes,
                interpreter->part_elements * element_bytes};
    }
    return count;
}

HT_INLINE void advance_streams(struct byte_stream *streams, int count)
{
    for (struct byte_stream *stream = streams; stream < streams + count; stream++) {
        const uintptr_t end = ht_min_size(stream->next + stream->step, stream->end);
        uintptr_t next = stream->next;
        for (; next < end; next += HT_CACHE_LINE_BYTES)
            ht_prefetch_line(next);
        stream->next = next;
    }
}

/* `next` is empty after the last tile. */
static void run_tile(struct interpreter *interpreter, const struct tile *tile,
                     const struct tile *next)
{
    const struct ht_program *program = interpreter->pointwise->program;
    element **slots = interpreter->slots;
    for (int i = 0; i < interpreter->view_count; i++)
        slots[ht_program_get_view_slot(program, i)] = load_tile(interpreter, i, tile);
    struct byte_stream streams[HT_MAX_PROGRAM_OPERANDS];
    const int stream_count = next->col_count > 0 ? list_streams(interpreter, next, streams) : 0;
    const int64_t count = tile->row_count * tile->col_count;
    const struct ht_instruction *instruction = program->code.instructions;
    for (int i = 0; i < program->code.instruction_count; i++, instruction++) {
        const uint8_t *sources = instruction->sources;
        const int64_t step = MAX_TILE_ELEMENTS / (stream_count > 0 ? count_parts(instruction) : 1);
        for (int64_t first = 0; first < count; first += step) {
            advance_streams(streams, stream_count);
            tile_functions[instruction->function](
                slots[sources[0]] + first, slots[sources[1]] + first, slots[sources[2]] + first,
                slots[instruction->target] + first, ht_min(step, count - first));
        }
    }
    /* NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): no program is empty */
    store_tile(interpreter, tile, slots[instruction[-1].target]);
}

/* Non-temporal stores need whole cache lines, so the elements before the first line of a row and
 * after its last are tiles of their own. */
static int64_t choose_col_count(const struct interpreter *interpreter, const struct tile *tile)
{
    const int64_t remaining = interpreter->out->region.cols.count - tile->col;
    const int64_t count = ht_min(interpreter->tile_elements, remaining);
    if (!interpreter->streams || count < LINE_ELEMENTS)
        return count;
    const uintptr_t address = (uintptr_t)locate_row(interpreter->out, tile, 0);
    const int64_t head = (int64_t)(-address % HT_CACHE_LINE_BYTES / sizeof(element));
    return head > 0 ? head : count / LINE_ELEMENTS * LINE_ELEMENTS;
}

/* Returns an empty tile after the last. The first follows a zeroed one. */
static struct tile find_next_tile(const struct interpreter *interpreter, struct tile tile)
{
    const struct ht_region *region = &interpreter->out->region;
    tile.col += tile.col_count;
    if (tile.col == region->cols.count) {
        tile.col = 0;
        tile.row += tile.row_count;
    }
    if (tile.row == region->rows.count) {
        tile.row = 0;
        tile.frame++;
    }
    if (tile.frame == region->frames.count)
        return (struct tile){};
    tile.row_count = ht_min(interpreter->tile_rows, region->rows.count - tile.row);
    tile.col_count = choose_col_count(interpreter, &tile);
    return tile;
}

void HT_FOR_WIDTH(ht_run_program)(struct ht_cpu_context *context,
                                  const struct ht_pointwise *pointwise,
                                  const struct ht_array_view *operands,
                                  const struct ht_array_view *out)
{
    const struct ht_program *program = pointwise->program;
    const struct ht_shape shape = ht_region_get_shape(out->region);
    const bool is_final = pointwise == context->final_program;
    struct interpreter interpreter; /* not zeroed: it is large */
    interpreter.context = context;
    interpreter.pointwise = pointwise;
    interpreter.out = out;
    interpreter.statistics = is_final ? context->statistics : nullptr;
    interpreter.streams = is_final && context->streams_output && !pointwise->encoding &&
                          shape.cols >= MAX_TILE_ELEMENTS;
    interpreter.view_count = ht_program_get_views(program, operands, out, interpreter.views);
    allocate_slots(&interpreter, &program->code);

    interpreter.tile_rows = ht_max(1, interpreter.tile_elements / shape.cols);
    int part_count = 0;
    for (int i = 0; i < program->code.instruction_count; i++)
        part_count += count_parts(&program->code.instructions[i]);
    interpreter.part_elements = (size_t)ht_ceil_div(MAX_TILE_ELEMENTS, ht_max(part_count, 1));

    const int64_t operations = (int64_t)ht_program_count_operations(program);
    for (struct tile tile = find_next_tile(&interpreter, (struct tile){}), next;
         tile.col_count > 0 &&
         !ht_cpu_should_stop(context, operations * tile.row_count * tile.col_count);
         tile = next) {
        next = find_next_tile(&interpreter, tile);
        run_tile(&interpreter, &tile, &next);
    }
    if (interpreter.streams)
        fence_streaming_stores();
}
