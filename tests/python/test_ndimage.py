"""halotile.ndimage on NumPy arrays, against scipy."""

import inspect
from concurrent.futures import ThreadPoolExecutor

import halotile
import numpy as np
import pytest
import scipy.ndimage
from halotile import ndimage
from harness import filter_values
from ndimage_cases import MODES, assert_close, draw_arguments, draw_array

IMAGE = np.random.default_rng(0).random((23, 31), np.float32)
VOLUME = np.random.default_rng(1).random((7, 12, 9), np.float32)
SERIES = np.stack([VOLUME, VOLUME])


def run_both_libraries(name, array, *arguments, **keywords):
    ours = getattr(ndimage, name)(array, *arguments, **keywords)
    theirs = getattr(scipy.ndimage, name)(np.array(array, np.float64), *arguments, **keywords)
    assert_close(ours, theirs)
    return ours


@pytest.mark.parametrize("name", ndimage.__all__)
def test_signature_matches_scipy(name):
    ours = inspect.signature(getattr(ndimage, name)).parameters
    theirs = inspect.signature(getattr(scipy.ndimage, name)).parameters.values()
    theirs = [(p.name, p.kind, p.default) for p in theirs if p.kind != p.VAR_KEYWORD]
    assert [(p.name, p.kind, p.default) for p in ours.values()][: len(theirs)] == theirs


@pytest.mark.parametrize("name", ndimage.__all__)
def test_random_arguments_match_scipy(name):
    for seed in range(80):
        random = np.random.default_rng(seed)
        array = draw_array(random)
        keywords = draw_arguments(random, name, array.ndim)
        print(seed, array.shape, array.dtype, keywords)
        if "tophat" in name:  # which subtract in the input's type
            np.testing.assert_array_equal(
                getattr(ndimage, name)(array, **keywords),
                getattr(scipy.ndimage, name)(array, **keywords),
            )
        else:
            run_both_libraries(name, array, **keywords)


@pytest.mark.parametrize("mode", MODES)
def test_windows_past_the_array(mode):
    run_both_libraries("gaussian_filter", IMAGE, 40, mode=mode, cval=2)
    run_both_libraries("uniform_filter", IMAGE, (70, 101), mode=mode, cval=2, origin=(-30, 7))
    run_both_libraries("maximum_filter", IMAGE, (64, 3), mode=mode, cval=0.99)
    run_both_libraries("correlate", IMAGE, np.linspace(-1, 2, 70)[None], mode=mode, origin=(0, -3))


LAYOUTS = {
    "fortran": np.asfortranarray,
    "reversed": lambda a: np.ascontiguousarray(a[::-1, ::-1, ::-1])[::-1, ::-1, ::-1],
    "stepped": lambda a: a.repeat(2, 0).repeat(3, 2)[::2, :, ::3],
    "big-endian": lambda a: a.astype(">f4"),
    "unaligned": lambda a: np.frombuffer(bytearray(b"." + a.tobytes()), "f4", offset=1).reshape(
        a.shape
    ),
    "field": lambda a: np.rec.fromarrays([a.astype("u1"), a])["f1"],
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("axes", [None, (1, 2), (0, 1), 0])
def test_layout_changes_no_bit(layout, axes):
    expected = ndimage.gaussian_filter(VOLUME, 1.5, axes=axes)
    output = layout(np.zeros_like(VOLUME))
    assert ndimage.gaussian_filter(layout(VOLUME), 1.5, output=output, axes=axes) is output
    np.testing.assert_array_equal(output, expected)


def test_a_large_result_is_aligned_and_has_the_same_bits():
    image = np.tile(IMAGE, (70, 48))
    result = ndimage.sobel(image)
    assert result.ctypes.data % 64 == 0
    unaligned = np.empty(image.size + 1, np.float32)[1:].reshape(image.shape)
    np.testing.assert_array_equal(result, ndimage.sobel(image, output=unaligned), strict=True)


def test_inputs_that_numpy_converts():
    run_both_libraries("uniform_filter", [[1, 2, 4], [0, 5, 3]], 2)
    run_both_libraries("gaussian_filter", np.broadcast_to(IMAGE[0], (40, 31)), np.array([2, 1]))
    run_both_libraries("gaussian_filter", np.float32(3), 2)
    assert ndimage.median_filter(np.empty((0, 5), np.int16), 3).shape == (0, 5)


@pytest.mark.parametrize("array", [IMAGE, VOLUME], ids=["image", "volume"])
def test_output_may_overlap_the_input(array):
    expected = ndimage.uniform_filter(array, 5)
    same = array.copy()
    ndimage.uniform_filter(same, 5, output=same)
    np.testing.assert_array_equal(same, expected)
    shifted = np.concatenate([array, array[:1]])
    ndimage.uniform_filter(shifted[:-1], 5, output=shifted[1:])
    np.testing.assert_array_equal(shifted[1:], expected)


@pytest.mark.parametrize(
    ("given", "smoothed"),
    [(name, "float32") for name in ("bool", "uint8", "int16", "float16", "float32")]
    + [(name, "float64") for name in ("uint32", "int64", "uint64", "float64")],
)
def test_default_types(given, smoothed):
    array = (IMAGE * 100 * (IMAGE > 0.5)).astype(given)
    assert run_both_libraries("gaussian_filter", array, 1).dtype == smoothed
    for name in ("minimum_filter", "maximum_filter", "median_filter"):
        assert run_both_libraries(name, array, 3).dtype == given


def test_median_of_a_vector_respects_gaps():
    assert ndimage.median_filter([1, 9, 2, 9, 3], footprint=[1, 0, 1, 0, 1])[2] == 2


def test_large_integers_are_ranked_exactly():
    values = 2**63 + np.array([5, 1, 3, 2], np.uint64)
    assert (ndimage.median_filter(values, 3) - 2**63).tolist() == [5, 3, 2, 2]


def test_integer_output_is_rounded_once_and_clamped():
    volume = (VOLUME * 400 - 50).astype(np.int16)
    expected = np.rint(ndimage.gaussian_filter(volume, 0.5)).clip(0, 255)
    for output in (np.uint8, "uint8", np.dtype("u1"), np.empty(volume.shape, np.uint8)):
        result = ndimage.gaussian_filter(volume, 0.5, output=output)
        assert result.dtype == np.uint8
        np.testing.assert_array_equal(result, expected)


def test_float64_output_has_float64_arithmetic():
    assert run_both_libraries("gaussian_filter", VOLUME, 1, output=float).dtype == np.float64


def test_nan_spreads_as_in_scipy_unless_asked():
    image = IMAGE.copy()
    image[5, 7] = np.nan
    assert np.isnan(run_both_libraries("gaussian_filter", image, 1)).sum() == 81
    line = [10, 20, np.nan, 40, 50]
    assert_close(ndimage.uniform_filter(line, 3, missing="skip"), [40 / 3, 15, np.nan, 45, 140 / 3])
    assert_close(ndimage.maximum_filter(line, 3, missing="fill"), [20, 20, 40, 50, 50])
    assert_close(ndimage.maximum_filter(line, 3), [20, np.nan, np.nan, np.nan, 50])
    with pytest.raises(halotile.Error, match="missing"):
        ndimage.uniform_filter(line, 3, output=np.int16)


def test_masked_elements_are_missing():
    line = np.ma.masked_equal(np.array([10, 20, -999, 40, 50], np.int16), -999)
    assert_close(ndimage.uniform_filter(line, 3, missing="fill"), [40 / 3, 15, 30, 45, 140 / 3])


def test_a_constant_pads_the_array_once():
    padded = np.pad(IMAGE.astype(float), 1, constant_values=5)
    expected = scipy.ndimage.sobel(padded, 0)[1:-1, 1:-1]
    assert_close(ndimage.sobel(IMAGE, 0, mode="constant", cval=5), expected)


def test_gradient_of_a_stack():
    frames = np.stack([ndimage.gaussian_gradient_magnitude(frame, 2) for frame in VOLUME])
    for sigma in ((2, 2), (0, 2, 2)):
        result = ndimage.gaussian_gradient_magnitude(VOLUME, sigma, axes=(1, 2))
        np.testing.assert_array_equal(result, frames)


def test_changed_weights_are_not_taken_from_the_cache():
    weights = np.ones((3, 3))
    run_both_libraries("convolve", IMAGE, weights)
    weights[0, 1] = -4
    run_both_libraries("convolve", IMAGE, weights)


@pytest.mark.parametrize("axes", [(2, 0), (1, 2, 0)])
def test_axes_in_any_order_pair_as_in_scipy(axes):
    sizes, origin = (3, 4, 5)[: len(axes)], (-1, 1, 0)[: len(axes)]
    weights = np.random.default_rng(2).random(sizes)
    run_both_libraries("convolve", VOLUME, weights, origin=origin, axes=axes)
    run_both_libraries("gaussian_laplace", VOLUME, np.divide(sizes, 4), axes=axes)
    for name in ("median_filter", "maximum_filter"):
        run_both_libraries(name, VOLUME, sizes, origin=origin, axes=axes)
        run_both_libraries(name, VOLUME, footprint=weights > 0.4, origin=origin, axes=axes)


@pytest.mark.parametrize("name", ["convolve", "correlate"])
@pytest.mark.parametrize(("input_factor", "weight_factor"), [(1, 1j), (1j, 1), (1j, 1j)])
def test_complex_input_and_weights(name, input_factor, weight_factor):
    image = IMAGE + input_factor * IMAGE[::-1]
    weights = VOLUME[0, :3, :4] + weight_factor * VOLUME[1, :3, :4]
    keywords = {"mode": "constant", "cval": 2 + 3 * input_factor}
    result = getattr(ndimage, name)(image, weights, **keywords)
    expected = getattr(scipy.ndimage, name)(image, weights, **keywords)
    np.testing.assert_allclose(result, expected, atol=1e-5, strict=True)


@pytest.mark.parametrize(
    ("call", "options"),
    [
        (lambda a: ndimage.gaussian_filter(a, (1, 2, 2)), "--gaussian 1,2,2"),
        (
            lambda a: ndimage.gaussian_filter(a, 1, missing="fill"),
            "--gaussian 1,1,1 --missing fill",
        ),
        (lambda a: ndimage.uniform_filter1d(a, 24, 0), "--box 24 --axes 0"),
        (lambda a: ndimage.uniform_filter(a, (20, 3, 5)), "--box 20,3,5"),
        (lambda a: ndimage.median_filter(a, 3), "--median 3,3,3"),
        (lambda a: ndimage.grey_opening(a, (3, 4, 5)), "--open 3,4,5"),
        (lambda a: ndimage.sobel(a, 0), "--sobel z --axes 0,1,2"),
        (
            lambda a: ndimage.gaussian_gradient_magnitude(a, 1),
            "--gradient 1,1,1 --derivative-taps scipy",
        ),
    ],
)
def test_volumes_get_the_bits_of_the_file_path(call, options):
    volume = np.random.default_rng(3).random((41, 23, 37), np.float32)
    if "fill" in options:
        volume[5, 6, 7] = np.nan
    np.testing.assert_array_equal(
        call(volume), filter_values(volume, *options.split()), strict=True
    )


CROSS = [[0, 1, 0], [1, 1, 1], [0, 1, 0]]
REFUSALS = [
    (TypeError, "linear", lambda: ndimage.median_filter(IMAGE.astype(complex), 3)),
    (TypeError, "linear", lambda: ndimage.gaussian_gradient_magnitude(IMAGE * 1j, 1)),
    (ValueError, "complex output", lambda: ndimage.sobel(IMAGE * 1j, output=IMAGE.copy())),
    (ValueError, "complex cval", lambda: ndimage.convolve1d(IMAGE, [1j, 1], cval=1j)),
    (TypeError, "dimension names", lambda: ndimage.sobel(IMAGE, "x")),
    (TypeError, "not supported", lambda: ndimage.sobel(IMAGE.astype(np.longdouble))),
    (TypeError, "not supported", lambda: ndimage.sobel("text")),
    (TypeError, "not supported", lambda: ndimage.sobel(None)),
    (TypeError, "bool", lambda: ndimage.sobel(IMAGE, output=bool)),
    (TypeError, "real", lambda: ndimage.convolve1d(IMAGE, ["1", "2"])),
    (TypeError, "sigma", lambda: ndimage.gaussian_filter(IMAGE, "2")),
    (TypeError, "integer", lambda: ndimage.sobel(IMAGE, 0.5)),
    (TypeError, "extra", lambda: ndimage.gaussian_laplace(IMAGE, 1, extra=1)),
    (ValueError, "sigma", lambda: ndimage.gaussian_filter(IMAGE, -1)),
    (ValueError, "sigma", lambda: ndimage.gaussian_filter(IMAGE, np.nan)),
    (ValueError, "3 values for 2", lambda: ndimage.gaussian_filter(IMAGE, (1, 2, 3))),
    (ValueError, "4096", lambda: ndimage.gaussian_filter(IMAGE, 1e9)),
    (ValueError, "order", lambda: ndimage.gaussian_filter(IMAGE, 1, order=-1)),
    (ValueError, "radius", lambda: ndimage.gaussian_filter(IMAGE, 1, radius=1.5)),
    (ValueError, "mode", lambda: ndimage.sobel(IMAGE, mode="zero")),
    (ValueError, "missing", lambda: ndimage.sobel(IMAGE, missing="ignore")),
    (ValueError, "out of range", lambda: ndimage.sobel(IMAGE, 2)),
    (ValueError, "unique", lambda: ndimage.uniform_filter(IMAGE, axes=(1, -1))),
    (ValueError, "box", lambda: ndimage.uniform_filter(IMAGE, 0)),
    (ValueError, "origin", lambda: ndimage.uniform_filter(IMAGE, 4, origin=2)),
    (ValueError, "origin", lambda: ndimage.minimum_filter(IMAGE, None, CROSS, origin=10**12)),
    (ValueError, "origin", lambda: ndimage.convolve(IMAGE, [[1, 2, 3]], origin=1)),
    (ValueError, "shape", lambda: ndimage.sobel(IMAGE, output=IMAGE.T.copy())),
    (ValueError, "read-only", lambda: ndimage.sobel(IMAGE, output=np.broadcast_to(0.0, (23, 31)))),
    (ValueError, "taps", lambda: ndimage.convolve1d(IMAGE, [])),
    (ValueError, "finite", lambda: ndimage.convolve1d(IMAGE, [1, np.inf])),
    (ValueError, "one dimension", lambda: ndimage.convolve1d(IMAGE, CROSS)),
    (ValueError, "dimensions", lambda: ndimage.convolve(VOLUME, CROSS)),
    (ValueError, "63", lambda: ndimage.convolve(IMAGE, np.ones((64, 64)))),
    (ValueError, "limit", lambda: ndimage.median_filter(IMAGE, 9001)),
    (ValueError, "rank 5", lambda: ndimage.rank_filter(IMAGE, 5, footprint=CROSS)),
    (ValueError, "percentile", lambda: ndimage.percentile_filter(IMAGE, 101, 3)),
    (ValueError, "flat", lambda: ndimage.grey_erosion(IMAGE, structure=CROSS)),
    (ValueError, "size or footprint", lambda: ndimage.median_filter(IMAGE)),
    (ValueError, "zero", lambda: ndimage.maximum_filter(IMAGE, footprint=np.zeros((3, 3)))),
    (ValueError, "cval", lambda: ndimage.maximum_filter(IMAGE > 0, 3, mode="constant", cval=2)),
    (ValueError, "one mode", lambda: ndimage.gaussian_laplace(IMAGE, 1, mode=("wrap", "mirror"))),
    (ValueError, "above 0", lambda: ndimage.gaussian_laplace(VOLUME, (0, 1, 1))),
    (ValueError, "4 axes", lambda: ndimage.median_filter(SERIES, 3)),
    (ValueError, "4 axes", lambda: ndimage.correlate(SERIES, np.ones((3, 3, 3, 3)))),
    (ValueError, "4 axes", lambda: ndimage.gaussian_laplace(SERIES, 1)),
    (ValueError, "4 axes", lambda: ndimage.gaussian_gradient_magnitude(SERIES, 1)),
    (ValueError, "three axes", lambda: ndimage.gaussian_filter(SERIES, 1, missing="skip")),
    (ValueError, "cval=0", lambda: ndimage.sobel(SERIES, mode="constant", cval=1)),
]


@pytest.mark.parametrize(
    ("error", "expected_text", "call"), REFUSALS, ids=[row[1] for row in REFUSALS]
)
def test_wrong_arguments_raise(error, expected_text, call):
    for _ in range(2):  # the second meets whatever the first left in the cache
        with pytest.raises(error, match=expected_text):
            call()


def test_threads_get_the_same_bits():
    image = np.tile(IMAGE, (30, 30))
    sigmas = [1, 2, 3] * 8
    expected = {sigma: ndimage.gaussian_filter(image, sigma) for sigma in set(sigmas)}
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda sigma: ndimage.gaussian_filter(image, sigma), sigmas)
    for sigma, result in zip(sigmas, results, strict=True):
        np.testing.assert_array_equal(result, expected[sigma])
