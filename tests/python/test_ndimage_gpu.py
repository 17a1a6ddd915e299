"""halotile.ndimage on CuPy and PyTorch arrays, which must give the bits of NumPy ones."""

from types import SimpleNamespace

import numpy as np
import pytest
from halotile import ndimage
from harness import count_gpus
from ndimage_cases import draw_arguments, draw_array

VOLUME = np.random.default_rng(1).random((17, 40, 33), np.float32)


def make_cupy_adapter():
    cupy = pytest.importorskip("cupy")

    def capture(function):
        with cupy.cuda.Stream() as stream:
            stream.begin_capture()
            function()
            return stream.end_capture().launch

    return SimpleNamespace(
        upload=cupy.asarray,
        download=cupy.asnumpy,
        use_new_stream=lambda: cupy.cuda.Stream(non_blocking=True),
        capture=capture,
        get_allocated_bytes=cupy.get_default_memory_pool().total_bytes,
        reset_allocated_bytes=cupy.get_default_memory_pool().free_all_blocks,
    )


def make_torch_adapter():
    torch = pytest.importorskip("torch")

    def capture(function):
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            function()
        return graph.replay

    return SimpleNamespace(
        upload=lambda array: torch.from_numpy(array).cuda(),
        download=lambda tensor: tensor.cpu().numpy(),
        use_new_stream=lambda: torch.cuda.stream(torch.cuda.Stream()),
        capture=capture,
        get_allocated_bytes=torch.cuda.max_memory_allocated,
        reset_allocated_bytes=torch.cuda.reset_peak_memory_stats,
    )


@pytest.fixture(params=[make_cupy_adapter, make_torch_adapter])
def gpu(request):
    if not count_gpus():
        pytest.skip("no GPU")
    return request.param()


@pytest.mark.parametrize("name", ndimage.__all__)
def test_seeded_arguments_give_the_hosts_bits(gpu, name):
    function = getattr(ndimage, name)
    for seed in range(40):
        random = np.random.default_rng(seed)
        array = draw_array(random)
        keywords = draw_arguments(random, name, array.ndim)
        print(seed, array.shape, array.dtype, keywords)
        resident = gpu.upload(array)
        result = function(resident, **keywords)
        assert type(result) is type(resident)
        np.testing.assert_array_equal(
            gpu.download(result), function(array, **keywords), strict=True
        )


@pytest.mark.parametrize(
    "view",
    [lambda a: a[2:9, 3:, 1:30], lambda a: a[::2, ::3, ::2], lambda a: a.swapaxes(0, 2)],
    ids=["cropped", "stepped", "transposed"],
)
def test_views_as_input_and_output(gpu, view):
    expected = VOLUME.copy()
    view(expected)[...] = ndimage.gaussian_filter(view(VOLUME), 1, axes=(1, 2))
    separate, same = gpu.upload(VOLUME), gpu.upload(VOLUME)
    for output in (separate, same):
        ndimage.gaussian_filter(view(same), 1, axes=(1, 2), output=view(output))
        np.testing.assert_array_equal(gpu.download(output), expected)


def test_dtypes_and_weights_on_the_gpu(gpu):
    image, weights = VOLUME[0] * 255, VOLUME[1, :3, :3] / 4
    result = ndimage.convolve(gpu.upload(image), gpu.upload(weights), output=np.uint8)
    expected = ndimage.convolve(image, weights, output=np.uint8)
    np.testing.assert_array_equal(gpu.download(result), expected, strict=True)
    result = ndimage.median_filter(gpu.upload(image > 128), 3)
    np.testing.assert_array_equal(gpu.download(result), ndimage.median_filter(image > 128, 3))


def test_cropped_arrays_are_not_copied(gpu):
    source, target = (gpu.upload(np.ones((2048, 2048), np.float32)) for _ in range(2))
    gpu.reset_allocated_bytes()
    before = gpu.get_allocated_bytes()
    ndimage.gaussian_filter(source[1:, 3:], 2, output=target[1:, 3:])
    assert gpu.get_allocated_bytes() == before


def test_work_is_ordered_on_the_callers_stream(gpu):
    with gpu.use_new_stream():
        image = gpu.upload(np.zeros((8192, 8192), np.float32))
        for _ in range(50):  # the stream is still busy when the filter is enqueued
            image += 1
        result = gpu.download(ndimage.maximum_filter(image, 3) + 1)
    assert (result == 51).all()


@pytest.mark.parametrize(
    ("function", "shape"), [(ndimage.correlate, (6, 21)), (ndimage.correlate1d, (1001,))]
)
def test_cuda_graph_replays_with_the_captured_weights(gpu, function, shape):
    image, weights = VOLUME[0], np.random.default_rng(2).random(shape)
    source, target = gpu.upload(image), gpu.upload(np.zeros_like(image))
    replay = gpu.capture(lambda: function(source, weights, output=target))
    for factor in (2, 4):
        function(image, 1e30 * weights)  # reuses the host memory of the captured call
        source *= 2
        replay()
        np.testing.assert_array_equal(gpu.download(target), function(factor * image, weights))


def test_cuda_graph_rejects_a_call_that_synchronizes(gpu):
    source, target = gpu.upload(VOLUME[0]), gpu.upload(np.zeros(VOLUME[0].shape, np.uint8))

    def filter_to_integers():
        ndimage.gaussian_filter(source, 1, output=blurred)  # keeps the graph non-empty
        with pytest.raises(ValueError, match="CUDA graph"):
            ndimage.gaussian_filter(source, 1, output=target)

    blurred = gpu.upload(VOLUME[0])
    gpu.capture(filter_to_integers)()
    np.testing.assert_array_equal(gpu.download(blurred), ndimage.gaussian_filter(VOLUME[0], 1))


def test_output_must_be_of_the_inputs_kind(gpu):
    with pytest.raises(TypeError, match="output"):
        ndimage.sobel(gpu.upload(VOLUME), output=VOLUME.copy())
    with pytest.raises(TypeError, match="output"):
        ndimage.sobel(VOLUME, output=gpu.upload(VOLUME))


def test_tensors_on_the_cpu():
    torch = pytest.importorskip("torch")
    result = ndimage.sobel(torch.from_numpy(VOLUME).mT, output=torch.float64)
    np.testing.assert_array_equal(
        result.numpy(), ndimage.sobel(VOLUME.swapaxes(1, 2), output=float)
    )
    with pytest.raises(ValueError, match="detach"):
        ndimage.sobel(torch.ones(3, 3, requires_grad=True))
    with pytest.raises(TypeError, match="bfloat16"):
        ndimage.sobel(torch.ones(3, 3, dtype=torch.bfloat16))
