/* The CUDA backend: host bands through slots, and arrays that are resident on a GPU. */
#include <new>
#include <utility>

#include "kernels/common/counted_region.h"
#include "kernels/common/counters.h"
#include "kernels/common/edge.h"
#include "kernels/common/swap.h"
#include "kernels/cuda/device.cuh"
#include "kernels/cuda/transfer.cuh"
#include "kernels/graph/executor.h"

namespace ht
{
namespace
{

/* Adapts a launcher that takes references to the pointers of struct ht_kernels. */
template <auto launcher, typename... Parameters>
void run_launcher(void *launch, const Parameters *...arguments)
{
    launcher(*(Launch *)launch, *arguments...);
}

void run_program(void *launch, const ht_pointwise *pointwise, const ht_array_view *operands,
                 const ht_array_view *out)
{
    launch_program(*(Launch *)launch, *pointwise, operands, *out);
}

PassLauncher *get_pass_launcher(const ht_pass &pass)
{
    switch (pass.kind) {
    case HT_PASS_TAPS:
        return ht_pass_filters_z(&pass) ? launch_separable_volume : launch_taps;
    case HT_PASS_BOX:
        return ht_pass_filters_z(&pass) ? launch_separable_volume : launch_box;
    case HT_PASS_MASK:
    case HT_PASS_MAX_MASK:
        return launch_mask;
    case HT_PASS_MIN:
    case HT_PASS_MAX:
        return launch_extremum;
    case HT_PASS_STD:
        return launch_deviation;
    default:
        return launch_median;
    }
}

void run_pass(void *context, const ht_pass *pass, const ht_array_view *in, const ht_array_view *out)
{
    Launch &launch = *(Launch *)context;
    if (!ht_can_swap_axes(pass))
        return get_pass_launcher(*pass)(launch, *pass, ht_crop_input_frames(pass, in, out), *out);
    ht_swapped_part part;
    for (int64_t i = 0; ht_get_swapped_part(pass, in, out, i, &part); i++)
        get_pass_launcher(part.pass)(launch, part.pass, part.in, part.out);
}

/* Zeroes `bytes` of `d_data`, which may be nullptr. */
void clear_memory(Launch &launch, void *d_data, size_t bytes)
{
    if (d_data && !launch.error)
        launch.check_status(cudaMemsetAsync(d_data, 0, bytes, launch.stream));
}

size_t get_partial_bytes(const ht_graph *graph)
{
    return graph->output_count * STATISTICS_PARTIALS * sizeof(ht_band_statistics);
}

/* `d_partials` has STATISTICS_PARTIALS entries for each output. The first output's also count
 * the missing inputs. */
void enqueue_statistics(Launch &launch, const ht_graph *graph, const ht_array_view *d_inputs,
                        const ht_array_view *d_outputs, ht_band_statistics *d_partials)
{
    clear_memory(launch, d_partials, get_partial_bytes(graph));
    for (int i = 0; i < graph->output_count; i++)
        if (ht_region_count_elements(d_outputs[i].region) > 0)
            launch_output_statistics(launch, graph->outputs[i], d_outputs[i],
                                     d_partials + i * STATISTICS_PARTIALS);
    for (int i = 0; i < graph->input_count; i++)
        launch_missing_count(launch, graph->inputs[i], d_inputs[i],
                             ht_get_counted_region(graph, i, d_outputs->region), d_partials);
}

void enqueue_graph(Launch &launch, const ht_graph *graph, const ht_array_view *d_inputs,
                   const ht_array_view *d_outputs, void *d_scratch)
{
    static const ht_kernels kernels = {.generate = run_launcher<launch_generate>,
                                       .convert = run_launcher<launch_convert>,
                                       .sum = run_launcher<launch_sum>,
                                       .run_pass = run_pass,
                                       .run_program = run_program,
                                       .bin = run_launcher<launch_bin>,
                                       .pad = run_launcher<launch_pad>,
                                       .fit_planes = run_launcher<launch_plane_fit>,
                                       .despike = run_launcher<launch_despike>};
    clear_memory(launch, launch.d_counters, sizeof *launch.d_counters);
    if (!launch.error)
        ht_execute_graph(graph, &kernels, &launch, d_inputs, d_outputs, d_scratch);
}

/* Synchronizes the stream after the copy. Returns false after an error. */
bool download_bytes(Launch &launch, void *h_data, const void *d_data, size_t bytes)
{
    if (d_data && !launch.error)
        launch.check_status(
            cudaMemcpyAsync(h_data, d_data, bytes, cudaMemcpyDeviceToHost, launch.stream));
    return launch.check_status(cudaStreamSynchronize(launch.stream));
}

void collect_counters(Launch &launch, ht_conversion_counters *counters)
{
    ht_conversion_counters h_counters = {};
    if (download_bytes(launch, &h_counters, launch.d_counters, sizeof h_counters))
        ht_add_counters(counters, &h_counters);
}

void collect_statistics(Launch &launch, const ht_graph *graph, const ht_band_statistics *d_partials,
                        ht_band_statistics *statistics)
{
    for (int i = 0; i < graph->output_count; i++, d_partials += STATISTICS_PARTIALS) {
        ht_band_statistics h_partials[STATISTICS_PARTIALS];
        if (!download_bytes(launch, h_partials, d_partials, sizeof h_partials))
            return;
        const ht_dtype dtype = graph->outputs[i].encoding.dtype;
        for (const ht_band_statistics &partial : h_partials)
            ht_merge_statistics(&statistics[i], &partial, dtype);
    }
}

/* Only conversions to integers count events. */
size_t get_counter_bytes(const ht_graph *graph)
{
    for (int i = 0; i < graph->output_count; i++)
        if (ht_dtype_is_integer(graph->outputs[i].encoding.dtype))
            return sizeof(ht_conversion_counters);
    return 0;
}

/* `d_buffers` is one allocation: inputs, outputs, executor scratch, statistics and counters. */
struct Slot {
    Launch launch;
    const ht_graph *graph;
    cudaEvent_t finished;
    char *d_buffers;
    size_t input_offsets[HT_MAX_INPUTS], output_offsets[HT_MAX_OUTPUTS], scratch_offset;
    ht_band_statistics *d_partials;
    ht_band_statistics *statistics; /* of the band in flight; may be nullptr */
    bool has_resident_inputs;       /* they were uploaded with an earlier band */
};

void allocate_buffers(Slot &slot, ht_shape band)
{
    const ht_graph *graph = slot.graph;
    size_t total_bytes = 0;
    const auto reserve_bytes = [&](size_t bytes) {
        return std::exchange(total_bytes, total_bytes + ht_round_up(bytes, BUFFER_ALIGNMENT));
    };
    ht_shape input_shapes[HT_MAX_INPUTS];
    ht_graph_get_input_shapes(graph, band, input_shapes);
    for (int i = 0; i < graph->input_count; i++)
        slot.input_offsets[i] = reserve_bytes(get_device_view_bytes(
            graph->inputs[i].encoding.dtype,
            graph->inputs[i].is_resident ? graph->inputs[i].shape : input_shapes[i]));
    for (int i = 0; i < graph->output_count; i++)
        slot.output_offsets[i] = reserve_bytes(get_device_view_bytes(
            graph->outputs[i].encoding.dtype, ht_graph_get_output_shape(graph, i, band)));
    slot.scratch_offset = reserve_bytes(ht_executor_get_scratch_bytes(graph, band));
    const size_t partial_offset = reserve_bytes(get_partial_bytes(graph));
    const size_t counter_offset = reserve_bytes(get_counter_bytes(graph));
    if (!slot.launch.check_status(cudaMalloc(&slot.d_buffers, total_bytes)))
        return;
    slot.d_partials = (ht_band_statistics *)(slot.d_buffers + partial_offset);
    if (get_counter_bytes(graph) > 0)
        slot.launch.d_counters = (ht_conversion_counters *)(slot.d_buffers + counter_offset);
}

void close_slot(void *handle)
{
    Slot *slot = (Slot *)handle;
    if (!slot)
        return;
    const DeviceScope scope(slot->launch.device.index);
    if (!scope.error && slot->launch.stream) {
        cudaStreamSynchronize(slot->launch.stream);
        cudaStreamDestroy(slot->launch.stream);
        if (slot->finished)
            cudaEventDestroy(slot->finished);
        cudaFree(slot->d_buffers);
    }
    delete slot;
}

int open_slot(int device, const ht_graph *graph, ht_shape band, void **handle, ht_error *err)
{
    Slot *slot = new (std::nothrow) Slot{.launch = {.device = {.index = device}}, .graph = graph};
    if (!slot)
        return ht_fail_out_of_memory(err);
    Launch &launch = slot->launch;
    const DeviceScope scope(device);
    if (launch.check_status(scope.error) &&
        launch.check_status(prepare_device(device, &launch.device)) &&
        launch.check_status(cudaStreamCreateWithFlags(&launch.stream, cudaStreamNonBlocking)) &&
        launch.check_status(cudaEventCreateWithFlags(&slot->finished, cudaEventBlockingSync |
                                                                          cudaEventDisableTiming)))
        allocate_buffers(*slot, band);
    const int status = report_error(launch.error, device, err);
    if (status == HT_OK)
        *handle = slot;
    else
        close_slot(slot);
    return status;
}

void enqueue_band(Slot &slot, const ht_work &work)
{
    Launch &launch = slot.launch;
    const ht_graph *graph = slot.graph;
    ht_region regions[HT_MAX_INPUTS];
    ht_graph_get_input_regions(graph, work.output.region, regions);
    ht_array_view d_inputs[HT_MAX_INPUTS], d_outputs[HT_MAX_OUTPUTS];
    for (int i = 0; i < graph->input_count; i++) {
        const ht_port &port = graph->inputs[i];
        d_inputs[i] = make_device_view(slot.d_buffers + slot.input_offsets[i], work.inputs[i].dtype,
                                       port.is_resident ? work.inputs[i].region : regions[i]);
        if (!port.is_resident || !slot.has_resident_inputs)
            copy_view(launch, port.shape, d_inputs[i], work.inputs[i], cudaMemcpyHostToDevice);
    }
    slot.has_resident_inputs = true;
    for (int i = 0; i < graph->output_count; i++)
        d_outputs[i] = make_device_view(slot.d_buffers + slot.output_offsets[i],
                                        work.outputs[i].dtype, work.outputs[i].region);
    enqueue_graph(launch, graph, d_inputs, d_outputs, slot.d_buffers + slot.scratch_offset);
    slot.statistics = work.statistics;
    if (work.statistics)
        enqueue_statistics(launch, graph, d_inputs, d_outputs, slot.d_partials);
    for (int i = 0; i < graph->output_count; i++)
        copy_view(launch, graph->outputs[i].shape, work.outputs[i], d_outputs[i],
                  cudaMemcpyDeviceToHost);
    launch.check_status(cudaEventRecord(slot.finished, launch.stream));
}

int submit_band(void *handle, const ht_work *work, ht_error *err)
{
    Slot &slot = *(Slot *)handle;
    const DeviceScope scope(slot.launch.device.index);
    if (slot.launch.check_status(scope.error))
        enqueue_band(slot, *work);
    /* Copies enqueued before an error must complete before the caller reuses the views. */
    if (slot.launch.error && !scope.error)
        cudaStreamSynchronize(slot.launch.stream);
    return report_error(slot.launch.error, slot.launch.device.index, err);
}

int wait_for_band(void *handle, ht_conversion_counters *counters, ht_error *err)
{
    Slot &slot = *(Slot *)handle;
    const DeviceScope scope(slot.launch.device.index);
    if (slot.launch.check_status(scope.error)) {
        /* Waiting for the event blocks this thread; synchronizing the stream would spin. */
        slot.launch.check_status(cudaEventSynchronize(slot.finished));
        collect_counters(slot.launch, counters);
        if (slot.statistics)
            collect_statistics(slot.launch, slot.graph, slot.d_partials, slot.statistics);
    }
    return report_error(slot.launch.error, slot.launch.device.index, err);
}

void enqueue_resident(Launch &launch, const ht_graph *graph, const ht_work &work,
                      ht_conversion_counters *counters)
{
    const ht_shape band = ht_region_get_shape(work.output.region);
    const Scratch scratch(launch, ht_executor_get_scratch_bytes(graph, band));
    const Scratch d_counters(launch, counters ? get_counter_bytes(graph) : 0);
    launch.d_counters = (ht_conversion_counters *)d_counters.data;
    enqueue_graph(launch, graph, work.inputs, work.outputs, scratch.data);
    if (work.statistics) {
        const Scratch partials(launch, get_partial_bytes(graph));
        ht_band_statistics *d_partials = (ht_band_statistics *)partials.data;
        enqueue_statistics(launch, graph, work.inputs, work.outputs, d_partials);
        collect_statistics(launch, graph, d_partials, work.statistics);
    }
    if (counters)
        collect_counters(launch, counters);
}

/* Rejects a call that would synchronize a capturing stream, and leaves the capture valid. */
int check_stream_capture(Launch &launch, bool returns_counters, ht_error *err)
{
    cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    if ((launch.device.pool && !returns_counters) ||
        !launch.check_status(cudaStreamIsCapturing(launch.stream, &capture)) ||
        capture == cudaStreamCaptureStatusNone)
        return HT_OK;
    if (returns_counters)
        return ht_fail(err, HT_USAGE,
                       "a CUDA graph cannot capture this call, which synchronizes to check that "
                       "its integer output has no missing values; use a floating-point output, or "
                       "set fill-value");
    return ht_fail(err, HT_USAGE,
                   "a CUDA graph cannot capture this call, because cuda:%d does not support "
                   "memory pools",
                   launch.device.index);
}

int run_resident(const ht_graph *graph, const ht_work *work, void *stream,
                 ht_conversion_counters *counters, ht_error *err)
{
    const int device = find_owning_device(work->output.data);
    bool is_on_one_gpu = device >= 0;
    for (int i = 0; i < graph->input_count; i++)
        is_on_one_gpu &= find_owning_device(work->inputs[i].data) == device;
    for (int i = 1; i < graph->output_count; i++)
        is_on_one_gpu &= find_owning_device(work->outputs[i].data) == device;
    if (!is_on_one_gpu)
        return ht_fail(err, HT_USAGE,
                       "the arrays are not all in one GPU's memory; move them there");

    const DeviceScope scope(device);
    Launch launch = {.stream = (cudaStream_t)stream};
    if (launch.check_status(scope.error) &&
        launch.check_status(prepare_device(device, &launch.device))) {
        if (const int status = check_stream_capture(launch, counters || work->statistics, err))
            return status;
        enqueue_resident(launch, graph, *work, counters);
    }
    return report_error(launch.error, device, err);
}

size_t get_thread_bytes(const ht_graph *, ht_shape)
{
    return 0;
}

} // namespace
} // namespace ht

extern "C" const ht_backend ht_cuda_backend = {.name = "cuda",
                                               .count_devices = ht::count_devices,
                                               .describe_device = ht::describe_device,
                                               .start_device = ht::start_device,
                                               .get_thread_bytes = ht::get_thread_bytes,
                                               .pin_memory = ht::pin_memory,
                                               .unpin_memory = ht::unpin_memory,
                                               .open_slot = ht::open_slot,
                                               .submit_band = ht::submit_band,
                                               .wait_for_band = ht::wait_for_band,
                                               .close_slot = ht::close_slot,
                                               .has_fatal_error = ht::has_fatal_error,
                                               .run_resident = ht::run_resident};
