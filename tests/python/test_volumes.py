"""Steps on one to three axes of arrays of any rank, against scipy."""

import json

import h5py
import numpy as np
import pytest
from harness import filter_values, run_halotile, run_refused, save_array
from oracle import Rules, compute_gaussian_taps, join_numbers
from random_cases import choose_item
from scipy import ndimage

EDGES = ("reflect", "mirror", "nearest", "wrap", "constant=3", "odd")
STEPS = (
    *("gaussian", "box", "taps", "mask", "sobel", "gradient", "laplacian", "highpass", "sharpen"),
    *("min", "max", "max-mask", "median", "percentile", "std"),
)
NUMPY_PADS = {
    "reflect": {"mode": "symmetric"},
    "mirror": {"mode": "reflect"},
    "nearest": {"mode": "edge"},
    "wrap": {"mode": "wrap"},
    "constant=3": {"mode": "constant", "constant_values": 3},
    "odd": {"mode": "reflect", "reflect_type": "odd"},
}
MAX_RADIUS = 6


def apply_taps(volume, taps):
    for axis, axis_taps in enumerate(taps):
        volume = ndimage.correlate1d(volume, axis_taps, axis)
    return volume


def compute_derivatives(volume, sigmas, order, spacing):
    return [
        apply_taps(
            volume,
            [
                compute_gaussian_taps(sigma, Rules(), order * (axis == along), spacing[axis])
                for axis, sigma in enumerate(sigmas)
            ],
        )
        for along in range(volume.ndim)
    ]


def compute_std(volume, sizes):
    return np.sqrt(
        np.maximum(
            ndimage.uniform_filter(volume**2, sizes) - ndimage.uniform_filter(volume, sizes) ** 2, 0
        )
    )


def generate_step(rng, name, count):
    """The arguments of a step on `count` axes, and its function of an array with only those."""
    sizes = [int(rng.integers(1, 6)) for _ in range(count)]
    sigmas = [choose_item(rng, (0, 0.6, 1, 1.4)) for _ in range(count)]
    spacing = [choose_item(rng, (1, -2, 0.5)) for _ in range(count)]
    origins = [int(rng.integers(-((size - 1) // 2), (size - 1) // 2 + 1)) for size in sizes]
    window = [join_numbers(sizes), "--origin=" + join_numbers(origins)]
    derivative = [join_numbers(sigmas), "--spacing=" + join_numbers(spacing)]
    weights = np.round(rng.uniform(0.1, 1, sizes), 2)
    save_array("mask.h5", weights)
    taps = [np.round(rng.uniform(-1, 1, size), 2) for size in sizes]
    along = int(rng.integers(count))
    if name == "taps":
        arguments = [
            f"--taps-{axis}={join_numbers(axis_taps)}"
            for axis, axis_taps in zip("zyx"[-count:], taps, strict=True)
        ]
        return [*arguments, "--correlate"], lambda v: apply_taps(v, taps)

    def compute_max_product(volume):
        windows = np.lib.stride_tricks.sliding_window_view(
            np.pad(volume, [(size // 2, (size - 1) // 2) for size in sizes]), sizes
        )
        return (windows * weights).max(tuple(range(-count, 0)))

    arguments, function = {
        "gaussian": ([join_numbers(sigmas)], lambda v: ndimage.gaussian_filter(v, sigmas)),
        "box": (window, lambda v: ndimage.uniform_filter(v, sizes, origin=origins)),
        "mask": (["mask.h5:/data"], lambda v: ndimage.convolve(v, weights)),
        "sobel": (
            ["zyx"[-count:][along], derivative[1]],
            lambda v: ndimage.sobel(v, along) / spacing[along],
        ),
        "gradient": (
            derivative,
            lambda v: np.linalg.norm(compute_derivatives(v, sigmas, 1, spacing), axis=0),
        ),
        "laplacian": (derivative, lambda v: sum(compute_derivatives(v, sigmas, 2, spacing))),
        "highpass": ([join_numbers(sigmas)], lambda v: v - ndimage.gaussian_filter(v, sigmas)),
        "sharpen": (
            [join_numbers([*sigmas, 2])],
            lambda v: 3 * v - 2 * ndimage.gaussian_filter(v, sigmas),
        ),
        "min": (window, lambda v: ndimage.minimum_filter(v, sizes, origin=origins)),
        "max": (window, lambda v: ndimage.maximum_filter(v, sizes, origin=origins)),
        "max-mask": (["mask.h5:/data"], compute_max_product),
        "median": (window, lambda v: ndimage.median_filter(v, sizes, origin=origins)),
        "percentile": (["30:" + window[0]], lambda v: ndimage.percentile_filter(v, 30, sizes)),
        "std": ([window[0]], lambda v: compute_std(v, sizes)),
    }[name]
    return [f"--{name}", *arguments], function


def apply_on_axes(values, axes, edges, function):
    """Pads explicitly, since scipy has no odd edge and reflects only once under a large mask."""
    last_axes = range(-len(axes), 0)
    moved = np.moveaxis(values.astype(float), axes, last_axes)
    result = np.empty_like(moved)
    for index in np.ndindex(moved.shape[: -len(axes)]):
        volume = moved[index]
        for axis, edge in enumerate(edges):
            widths = [(MAX_RADIUS * (other == axis),) * 2 for other in range(volume.ndim)]
            volume = np.pad(volume, widths, **NUMPY_PADS[edge])
        result[index] = function(volume)[(slice(MAX_RADIUS, -MAX_RADIUS),) * len(axes)]
    return np.moveaxis(result, last_axes, axes)


@pytest.mark.parametrize("seed", range(10 * len(STEPS)))
def test_step_on_random_axes_equals_scipy(seed):
    """Lengths of 1 and 2 make halos deeper than the volume."""
    rng = np.random.default_rng(seed)
    count = choose_item(rng, (1, 2, 3, 3, 3))
    rank = int(rng.integers(count, 6))
    axes = [int(axis) for axis in rng.permutation(rank)[:count]]
    if rng.random() < 0.4:
        axes.sort()
    shape = [
        choose_item(rng, (1, 2, 7, 13, 19) if axis in axes else (1, 2, 3)) for axis in range(rank)
    ]
    edges = [choose_item(rng, EDGES) for _ in axes]
    values = rng.uniform(-1, 1, shape).astype(choose_item(rng, ("float32", "float64")))
    name = STEPS[seed % len(STEPS)]
    arguments, function = generate_step(rng, name, count)
    actual = filter_values(
        values,
        *arguments,
        "--axes",
        join_numbers(axes),
        "--edge",
        ",".join(edges),
        "--verify",
        "all",
        "--band-rows",
        choose_item(rng, (1, 4, 100)),
        "--threads",
        2,
    )
    expected = apply_on_axes(values, axes, edges, function)
    tolerance = 1e-4 if values.dtype == "float32" or name == "std" else 1e-10
    np.testing.assert_allclose(
        actual, expected, rtol=0, atol=tolerance * max(1, abs(expected).max())
    )


def test_three_values_select_three_axes_for_every_step():
    values = np.random.default_rng(0).integers(0, 999, (2, 7, 9, 11), "uint16")
    expected = ndimage.minimum_filter(ndimage.median_filter(values, (1, 3, 3, 3)), (1, 2, 3, 4))
    np.testing.assert_array_equal(filter_values(values, "--median", 3, "--min", "2,3,4"), expected)
    run_halotile("verify", "out.h5", "--verify", "all")
    np.testing.assert_array_equal(
        filter_values(values, "--median", 3), ndimage.median_filter(values, (1, 1, 3, 3))
    )


@pytest.mark.parametrize(
    "step", [("--gaussian", 2), ("--box", 24), ("--gradient", 1), ("--std", 5), ("--taps", 3)]
)
def test_sole_axis_gives_the_same_bits_wherever_it_is_stored(step):
    values = np.random.default_rng(1).normal(size=(61, 5, 7)).astype("float32")
    values[values > 2] = np.nan
    expected = filter_values(values, *step, "--axes", 0)
    for axis in (1, 2):
        actual = filter_values(np.moveaxis(values, 0, axis), *step, "--axes", axis)
        assert np.moveaxis(actual, axis, 0).tobytes() == expected.tobytes()


def test_single_tap_along_z_scales_the_result():
    values = np.arange(60, dtype="float32").reshape(3, 4, 5)
    np.testing.assert_array_equal(filter_values(values, "--taps-z", 2), 2 * values)
    np.testing.assert_array_equal(filter_values(values, "--axes", 0, "--taps", 3), 3 * values)
    derivative = (
        "--gaussian",
        1,
        "--order",
        "1,0,0",
        "--radius",
        "0,4,4",
        "--derivative-taps",
        "scipy",
    )
    assert not filter_values(values, *derivative).any()


@pytest.mark.parametrize("missing", ["skip", "fill", "spread"])
def test_missing_elements_in_a_volume(missing):
    values = np.random.default_rng(2).normal(size=(9, 11, 13))
    values[values > 2] = np.nan
    is_valid = ~np.isnan(values)
    weight = ndimage.uniform_filter(is_valid * 1.0, 3)
    expected = ndimage.uniform_filter(np.nan_to_num(values), 3) / weight
    expected[{"skip": ~is_valid, "fill": weight == 0, "spread": weight < 0.99}[missing]] = np.nan
    actual = filter_values(values, "--box", "3,3,3", "--missing", missing, "--verify", "all")
    np.testing.assert_allclose(actual, expected, atol=1e-12)


def test_recipe_holds_a_mask_of_31_cubed():
    rng = np.random.default_rng(3)
    mask, values = rng.uniform(0, 1, (31, 31, 31)), rng.normal(size=(3, 4, 5))
    actual = filter_values(values, "--mask", save_array("mask.h5", mask), "--edge", "zero")
    np.testing.assert_allclose(
        actual, ndimage.convolve(values, mask[12:-12, 11:-11, 10:-10], mode="constant"), atol=1e-11
    )
    with h5py.File("out.h5") as file:
        recipe = json.loads(file["data"].attrs["halotile_recipe"])
    np.testing.assert_array_equal(recipe["steps"][0]["weights"], mask)
    run_halotile("verify", "out.h5")


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (("--axes", "0,1,2", "--gaussian", "1,2"), "--gaussian has 2 values, but needs 1 or 3"),
        (("--median", "3,3,3", "--edge", "wrap,zero"), "--edge has 2 values, but needs 1 or 3"),
        (("--axes", "1,2", "--box", "3,3,3"), "--box has 3 values, but needs 1 or 2"),
        (("--axes", "0", "--box", "3,3"), "--box has 2 values, but needs 1"),
        (("--box", "3,3,3,3"), "three as Z,Y,X"),
        (("--axes", "1,2", "--sobel", "z"), "needs three filtered axes"),
        (("--axes", "0", "--taps-z", "1,1"), "needs three filtered axes"),
        (("--axes", "0", "--sobel", "y"), "no y axis"),
        (("--axes", "0", "--taps-y", "1,1", "--taps-x", "1,1"), "no y axis"),
        (("--axes", "0,1,1", "--box", "3"), "three different axes"),
        (("--axes", "0,1,2,3", "--box", "3"), "one to three"),
        (("--axes", "0,1,2", "--slope", "--spacing", "1"), "two filtered axes"),
    ],
)
def test_list_that_does_not_suit_the_axes_is_rejected(arguments, expected):
    save_array("in.h5", np.zeros((4, 5, 6), "float32"))
    assert expected in run_refused("filter", "in.h5", "out.h5", *arguments, status=2)


def test_three_values_need_three_axes():
    save_array("in.h5", np.zeros((5, 6), "float32"))
    line = run_refused("filter", "in.h5", "out.h5", "--gaussian", "1,2,2", status=2)
    assert "3" in line.replace("three", "3") and "-3" not in line
