/* Interprets a program. Each thread keeps the last result of its elements in registers, and values
 * that are needed later in shared memory. Operands are loaded where they are used. */
#include <optional>
#include <utility>

#include "kernels/common/functions.h"
#include "kernels/cuda/elementwise/chunk.cuh"
#include "kernels/graph/program.h"

namespace ht
{
namespace
{

constexpr int VIEW_COUNT = HT_SLOT_CONSTANT, MAX_THREADS = 256;
constexpr size_t MAX_SHARED_BYTES = 48 << 10;
/* As a source, the previous instruction's result. As a target, that only the next one reads it. */
constexpr uint8_t ACCUMULATOR = 255;
static_assert(HT_SLOT_COUNT <= ACCUMULATOR);

/* The elements of one thread, in 16-byte groups that are adjacent between threads. */
template <typename T> struct Values {
    static constexpr int GROUP_COUNT = 2, GROUP = 16 / sizeof(T), COUNT = GROUP_COUNT * GROUP;
    struct alignas(16) Group {
        T elements[GROUP];
    } groups[GROUP_COUNT];

    __device__ __forceinline__ T &operator[](int i)
    {
        return groups[i / GROUP].elements[i % GROUP];
    }
};
static_assert(HT_MAX_PROGRAM_REGISTERS * WARP * sizeof(Values<float>) <= MAX_SHARED_BYTES);

struct View {
    void *data;
    int64_t frame_stride, row_stride, col_stride; /* 0 along a broadcast axis */
};

struct Parameters {
    ht_program_code code;
    View views[VIEW_COUNT], out;
    ht_shape tiles;
    /* A tile is a run of a frame's elements in C order. It crosses rows only if they are short. */
    int64_t cols, run_length;
    bool crosses_rows;
};
static_assert(sizeof(Parameters) <= 4096);

/* The position of a thread's elements in a tile. */
template <typename T> struct Position {
    static constexpr int GROUP = Values<T>::GROUP;
    const Parameters &parameters;
    int64_t frame, row, first;

    /* Calls access_group(g, address) for each aligned group, and access_element(i, address) for
     * each other element that exists. */
    template <typename AccessGroup, typename AccessElement>
    __device__ __forceinline__ void visit(const View &view, AccessGroup access_group,
                                          AccessElement access_element) const
    {
        T *const start = (T *)view.data + frame * view.frame_stride + row * view.row_stride;
        const bool is_dense = view.col_stride == 1 &&
                              (!parameters.crosses_rows || view.row_stride == parameters.cols);
#pragma unroll
        for (int g = 0; g < Values<T>::GROUP_COUNT; g++) {
            const int64_t index = first + g * (int)blockDim.x * GROUP;
            if (is_dense && index + GROUP <= parameters.run_length &&
                (uintptr_t)(start + index) % 16 == 0) {
                access_group(g, (typename Values<T>::Group *)(start + index));
                continue;
            }
            int64_t offset = 0, col = index;
            if (parameters.crosses_rows) {
                const int64_t row_offset = (unsigned)index / (unsigned)parameters.cols;
                offset = row_offset * view.row_stride;
                col -= row_offset * parameters.cols;
            }
#pragma unroll
            for (int i = 0; i < GROUP; i++, col++) {
                if (col == parameters.cols) {
                    col = 0;
                    offset += view.row_stride;
                }
                if (index + i < parameters.run_length)
                    access_element(g * GROUP + i, start + offset + col * view.col_stride);
            }
        }
    }
};

template <typename T> __device__ __forceinline__ auto &get_register_group(int slot, int g)
{
    const int index = (slot - HT_SLOT_REGISTER) * Values<T>::GROUP_COUNT + g;
    return get_shared_memory<typename Values<T>::Group>()[index * blockDim.x + threadIdx.x];
}

template <typename T>
__device__ __forceinline__ Values<T> load_slot(const Position<T> &position, int slot,
                                               const Values<T> &accumulator)
{
    Values<T> values = accumulator;
    if (slot < HT_SLOT_CONSTANT) {
        position.visit(
            position.parameters.views[slot],
            [&](int g, const typename Values<T>::Group *group) { values.groups[g] = *group; },
            [&](int i, const T *element) { values[i] = *element; });
    } else if (slot < HT_SLOT_REGISTER) {
        const T constant = (T)position.parameters.code.constants[slot - HT_SLOT_CONSTANT];
#pragma unroll
        for (int i = 0; i < Values<T>::COUNT; i++)
            values[i] = constant;
    } else if (slot != ACCUMULATOR) {
#pragma unroll
        for (int g = 0; g < Values<T>::GROUP_COUNT; g++)
            values.groups[g] = get_register_group<T>(slot, g);
    }
    return values;
}

/* Functions that are costly and rare are called, which keeps the kernel's code and registers few.
 */
template <ht_function function, typename T> __device__ __noinline__ T call_function(T a, T b)
{
    return ht_apply_function(function, a, b, b, true);
}

template <ht_function function, int cost, typename T>
__device__ __forceinline__ void apply_to_values(Values<T> &a, Values<T> &b, Values<T> &c,
                                                Values<T> &results)
{
#pragma unroll
    for (int i = 0; i < Values<T>::COUNT; i++)
        if constexpr (cost > 60)
            results[i] = call_function<function>(a[i], b[i]);
        else
            results[i] = ht_apply_function(function, a[i], b[i], c[i], true);
}

#define APPLY_IN_CASE(function, operand_count, cost)           \
    case function:                                             \
        apply_to_values<function, cost>(a, b, c, accumulator); \
        break;

template <typename T>
__global__ void __launch_bounds__(MAX_THREADS)
    program_kernel(const __grid_constant__ Parameters parameters)
{
    for_each_tile(parameters.tiles, [&](int64_t frame, int64_t row, int64_t tile) {
        const Position<T> position = {parameters, frame, row,
                                      tile * blockDim.x * Values<T>::COUNT +
                                          threadIdx.x * Values<T>::GROUP};
        Values<T> accumulator = {};
#pragma unroll 1
        for (int index = 0; index < parameters.code.instruction_count; index++) {
            const ht_instruction instruction = parameters.code.instructions[index];
            Values<T> a = load_slot(position, instruction.sources[0], accumulator),
                      b = load_slot(position, instruction.sources[1], accumulator),
                      c = load_slot(position, instruction.sources[2], accumulator);
            switch (instruction.function) {
                HT_FOR_EACH_FUNCTION(APPLY_IN_CASE)
            default:
                break;
            }
            if (instruction.target == ACCUMULATOR)
                continue;
#pragma unroll
            for (int g = 0; g < Values<T>::GROUP_COUNT; g++)
                get_register_group<T>(instruction.target, g) = accumulator.groups[g];
        }
#pragma unroll
        for (int i = 0; i < Values<T>::COUNT; i++)
            accumulator[i] = ht_canonicalize_nan(accumulator[i]);
        position.visit(
            parameters.out,
            [&](int g, typename Values<T>::Group *group) { *group = accumulator.groups[g]; },
            [&](int i, T *element) { *element = accumulator[i]; });
    });
}

/* Replaces registers with the accumulator where it holds their value. Unused sources also become
 * the accumulator, which needs no load. */
void use_accumulator(ht_program_code &code)
{
    bool is_live[ACCUMULATOR + 1] = {};
    for (int index = code.instruction_count - 1; index >= 0; index--) {
        ht_instruction &instruction = code.instructions[index];
        const int previous = index > 0 ? code.instructions[index - 1].target : ACCUMULATOR;
        const int count = ht_function_count_operands((ht_function)instruction.function);
        if (!std::exchange(is_live[instruction.target], false))
            instruction.target = ACCUMULATOR;
        for (int i = 0; i < HT_MAX_OPERANDS; i++) {
            if (i >= count || instruction.sources[i] == previous)
                instruction.sources[i] = ACCUMULATOR;
            is_live[instruction.sources[i]] = true;
        }
    }
}

View make_view(const ht_array_view &view, const ht_array_view &out)
{
    return {view.data, view.frame_stride, view.row_stride,
            view.region.cols.count == out.region.cols.count};
}

template <typename T> void enqueue_program(Launch &launch, Parameters &parameters, ht_shape shape)
{
    const size_t thread_bytes = parameters.code.register_count * sizeof(Values<T>);
    const int threads = (int)ht_min(MAX_THREADS, MAX_SHARED_BYTES / thread_bytes / WARP * WARP);
    const int64_t tile_elements = threads * Values<T>::COUNT;
    parameters.cols = shape.cols;
    /* A row that is no multiple of a tile would leave many threads idle. */
    parameters.crosses_rows = shape.cols < 8 * tile_elements && shape.cols % tile_elements != 0 &&
                              shape.rows * shape.cols <= INT32_MAX;
    parameters.run_length = parameters.crosses_rows ? shape.rows * shape.cols : shape.cols;
    parameters.tiles = {shape.frames, parameters.crosses_rows ? 1 : shape.rows,
                        ht_ceil_div(parameters.run_length, tile_elements)};
    launch.enqueue_kernel(program_kernel<T>, make_grid(parameters.tiles), threads,
                          threads * thread_bytes, parameters);
}

} // namespace

void launch_program(Launch &launch, const ht_pointwise &pointwise, const ht_array_view *operands,
                    const ht_array_view &out)
{
    const ht_program &program = *pointwise.program;
    ht_array_view views[VIEW_COUNT];
    const int view_count = ht_program_get_views(&program, operands, &out, views);
    Parameters parameters = {.code = program.code, .out = make_view(out, out)};
    use_accumulator(parameters.code);
    std::optional<Scratch> d_tables[HT_MAX_PROGRAM_TABLES];
    for (int i = 0; i < view_count; i++) {
        if (i >= program.operand_count) {
            const size_t bytes =
                ht_region_count_elements(views[i].region) * ht_dtype_get_size(program.dtype);
            views[i].data =
                d_tables[i - program.operand_count].emplace(launch, views[i].data, bytes).data;
        }
        parameters.views[ht_program_get_view_slot(&program, i)] = make_view(views[i], out);
    }
    (program.dtype == HT_F32
         ? enqueue_program<float>
         : enqueue_program<double>)(launch, parameters, ht_region_get_shape(out.region));
}

} // namespace ht
