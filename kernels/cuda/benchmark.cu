/* The GPU variants of the kernel benchmarks, and their device memory. Each thread computes one
 * element. */
#include <cuda_runtime.h>

#include <algorithm>

#include "kernels/graph/graph.h"
#include "kernels/graph/variants.h"

namespace
{

constexpr int RADIUS = HT_BENCH_RADIUS, TAPS = HT_BENCH_TAPS;

struct Image {
    float *elements;
    int rows, cols;

    __device__ bool contains_point(int y, int x) const
    {
        return y >= 0 && y < rows && x >= 0 && x < cols;
    }

    __device__ float load_element(int y, int x) const
    {
        return contains_point(y, x) ? elements[(int64_t)y * cols + x] : 0;
    }

    __device__ void store_element(int y, int x, float value) const
    {
        if (contains_point(y, x))
            elements[(int64_t)y * cols + x] = value;
    }
};

/* A pass runs along rows (DY, DX = 0, 1) or columns (1, 0). This variant loads every element and
 * tap from global memory at each use. */
template <int DY, int DX>
__global__ void global_pass_kernel(Image in, Image out, const float *d_taps)
{
    const int y = blockIdx.y * blockDim.y + threadIdx.y, x = blockIdx.x * blockDim.x + threadIdx.x;
    float sum = -0.0f;
    for (int tap = 0; tap < TAPS; tap++)
        sum = fmaf(d_taps[tap], in.load_element(y + DY * (tap - RADIUS), x + DX * (tap - RADIUS)),
                   sum);
    out.store_element(y, x, sum);
}

struct Taps {
    float values[TAPS];
};

/* The block loads its tile and halo once into shared memory. `taps` is a kernel parameter, so it is
 * in constant memory. */
template <int DY, int DX> __global__ void shared_pass_kernel(Image in, Image out, Taps taps)
{
    extern __shared__ float tile[];
    const int top = blockIdx.y * blockDim.y, left = blockIdx.x * blockDim.x;
    const int rows = blockDim.y + 2 * RADIUS * DY, cols = blockDim.x + 2 * RADIUS * DX;
    for (int y = threadIdx.y; y < rows; y += blockDim.y)
        for (int x = threadIdx.x; x < cols; x += blockDim.x)
            tile[y * cols + x] = in.load_element(top + y - RADIUS * DY, left + x - RADIUS * DX);
    __syncthreads();

    const float *window = tile + threadIdx.y * cols + threadIdx.x;
    float sum = -0.0f;
    for (int tap = 0; tap < TAPS; tap++)
        sum = fmaf(taps.values[tap], window[tap * (DY * cols + DX)], sum);
    out.store_element(top + threadIdx.y, left + threadIdx.x, sum);
}

struct Terms {
    const float *elements[HT_BENCH_INPUTS];
};

/* Each thread has COUNT 4-byte loads in flight, so bandwidth rises with COUNT. */
template <int COUNT> __global__ void add_kernel(Terms terms, float *d_out, int64_t elements)
{
    const int64_t element = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (element >= elements)
        return;
    float sum = terms.elements[0][element];
    for (int term = 1; term < COUNT; term++)
        sum += terms.elements[term][element];
    d_out[element] = sum;
}

/* The launch arguments common to both passes of a convolution. */
struct Passes {
    Image in, intermediate, out;
    dim3 block, grid;

    explicit Passes(const ht_variant_call &call)
    {
        const int rows = call.graph->shape.rows, cols = call.graph->shape.cols;
        in = {(float *)call.inputs->data, rows, cols};
        intermediate = {call.intermediate, rows, cols};
        out = {(float *)call.output.data, rows, cols};
        block = dim3(call.block.cols, call.block.rows);
        grid = dim3(ht_ceil_div(cols, block.x), ht_ceil_div(rows, block.y));
    }
};

Taps copy_taps(const ht_weights &weights)
{
    Taps taps;
    std::copy_n((const float *)weights.rounded, TAPS, taps.values);
    return taps;
}

int check_status(cudaError_t status, ht_error *err)
{
    if (status == cudaSuccess)
        return HT_OK;
    return ht_fail(err, HT_FAILED, "the GPU failed in the benchmark: %s",
                   cudaGetErrorString(status));
}

} // namespace

int ht_convolve_global(const ht_variant_call *call, ht_error *err)
{
    const Passes p(*call);
    global_pass_kernel<0, 1><<<p.grid, p.block>>>(p.in, p.intermediate, call->taps + TAPS);
    global_pass_kernel<1, 0><<<p.grid, p.block>>>(p.intermediate, p.out, call->taps);
    return check_status(cudaGetLastError(), err);
}

int ht_convolve_shared(const ht_variant_call *call, ht_error *err)
{
    const Passes p(*call);
    const ht_pass &pass = call->graph->nodes[2].stencil.passes[0];
    const size_t wide_bytes = (p.block.x + 2 * RADIUS) * p.block.y * sizeof(float);
    const size_t tall_bytes = p.block.x * (p.block.y + 2 * RADIUS) * sizeof(float);
    shared_pass_kernel<0, 1>
        <<<p.grid, p.block, wide_bytes>>>(p.in, p.intermediate, copy_taps(pass.taps_x));
    shared_pass_kernel<1, 0>
        <<<p.grid, p.block, tall_bytes>>>(p.intermediate, p.out, copy_taps(pass.taps_y));
    return check_status(cudaGetLastError(), err);
}

int ht_add_elementwise(const ht_variant_call *call, ht_error *err)
{
    const int64_t elements = ht_shape_count_elements(call->graph->shape);
    const int threads = call->block.rows * call->block.cols;
    Terms terms;
    for (int term = 0; term < HT_BENCH_INPUTS; term++)
        terms.elements[term] = (const float *)call->inputs[term].data;
    const auto kernel = call->graph->input_count == 2 ? add_kernel<2> : add_kernel<HT_BENCH_INPUTS>;
    kernel<<<ht_ceil_div(elements, threads), threads>>>(terms, (float *)call->output.data,
                                                        elements);
    return check_status(cudaGetLastError(), err);
}

const ht_gpu_memory ht_cuda_memory = {
    [](size_t bytes, void **d_data, ht_error *err) {
        return check_status(cudaMalloc(d_data, bytes), err);
    },
    [](void *d_data) { cudaFree(d_data); },
    [](void *to, const void *from, size_t bytes, ht_error *err) {
        return check_status(cudaMemcpy(to, from, bytes, cudaMemcpyDefault), err);
    },
    [](ht_error *err) { return check_status(cudaStreamSynchronize(nullptr), err); },
};
