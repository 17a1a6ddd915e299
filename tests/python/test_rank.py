"""Medians, percentiles and extrema in large windows and footprints, against NumPy's sort."""

import numpy as np
import pytest
import scipy.ndimage
from harness import filter_values, run_refused, save_array

SAMPLE_COUNT = 150


def make_ball(shape):
    radii = np.reshape(shape, (-1,) + (1,) * len(shape)) // 2
    scale = int(np.prod(radii)) ** 2
    return ((np.indices(shape) - radii) ** 2 * (scale // radii**2)).sum(0) <= scale


def format_sizes(shape):
    return ",".join(map(str, shape))


def check_samples(result, data, footprint, percentile):
    """Compares both corners and random elements, under the default edge and missing rules."""
    random = np.random.default_rng(1)
    widths = [(size // 2, (size - 1) // 2) for size in footprint.shape]
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(data, widths, "symmetric"), footprint.shape
    )
    samples = random.integers(0, data.shape, (SAMPLE_COUNT, data.ndim))
    assert result.dtype == data.dtype
    for index in map(tuple, [[0] * data.ndim, [-1] * data.ndim, *samples]):
        members = windows[index][footprint]
        valid = np.sort(members[members == members])
        rank = min(len(valid) - 1, int(len(valid) * percentile / 100))
        expected = valid[rank] if data[index] == data[index] else np.nan
        np.testing.assert_equal(result[index], expected, str(index))


def generate_pattern(name, shape):
    random = np.random.default_rng(0)
    noise, slope = random.standard_normal(shape), np.indices(shape).sum(0)
    return {
        "bytes": lambda: np.clip(slope / 3 + 20 * noise, 0, 255).astype("u1"),
        "signed_slope": lambda: (40 * slope - 15000 + 9 * noise).astype("i2"),
        "two_levels": lambda: np.where(noise > 0, 65535, 0).astype("u2"),
        "constant": lambda: np.full(shape, -0.5, "f4"),
        "stripes": lambda: (np.indices(shape)[-2] % 2 * 1e6 + noise).astype("f4"),
        "voids": lambda: np.where(slope % 97 < 30, np.nan, noise).astype("f4"),
        # These two differ only in bits that the outliers push out of the first 32 of a key.
        "close_doubles": lambda: np.where(noise > 3, -1e300, 1 + 1e-12 * noise),
        "close_integers": lambda: np.where(noise > 3, -(2**62), 2**62 + (99 * noise).astype("i8")),
    }[name]()


@pytest.mark.parametrize(
    ("pattern", "shape", "window", "footprint", "percentile"),
    [
        ("bytes", (230, 1300), (201, 201), "box", 50),
        ("bytes", (90, 300), (31, 31), "disk", 90),
        ("signed_slope", (410, 430), (201, 201), "box", 50),
        ("signed_slope", (120, 130), (401, 401), "disk", 25),
        ("two_levels", (150, 170), (31, 31), "box", 50),
        ("constant", (70, 90), (31, 21), "disk", 50),
        ("stripes", (90, 170), (21, 20), "box", 50),
        ("voids", (300, 310), (101, 101), "disk", 10),
        ("voids", (40, 50, 70), (15, 15, 15), "box", 50),
        ("close_doubles", (130, 150), (25, 25), "box", 50),
        ("close_integers", (25, 30, 70), (9, 9, 9), "disk", 70),
    ],
)
def test_large_percentiles_are_exact(pattern, shape, window, footprint, percentile, device):
    data = generate_pattern(pattern, shape)
    step = ("--percentile", f"{percentile}:{format_sizes(window)}")
    result = filter_values(data, *step, "--footprint", footprint, "--devices", device)
    members = make_ball(window) if footprint == "disk" else np.ones(window, bool)
    check_samples(result, data, members, percentile)


@pytest.mark.parametrize(
    ("pattern", "shape", "window"),
    [
        ("bytes", (130, 4500), (101, 101)),
        ("voids", (210, 1100), (101, 101)),
        ("close_integers", (30, 40, 70), (21, 11, 31)),
    ],
)
@pytest.mark.parametrize(("step", "percentile"), [("--min", 0), ("--max", 100)])
def test_extrema_of_disks_are_exact(pattern, shape, window, step, percentile, device):
    data = generate_pattern(pattern, shape)
    result = filter_values(
        data, step, format_sizes(window), "--footprint", "disk", "--devices", device
    )
    check_samples(result, data, make_ball(window), percentile)


@pytest.mark.parametrize("shape", [(4, 5), (14, 17), (3, 4, 5), (6, 7, 8)])
@pytest.mark.parametrize("percentile", [0, 37.5, 50, 100])
def test_asymmetric_footprints_match_scipy(shape, percentile, device):
    random = np.random.default_rng(2)
    footprint = random.random(shape) < 0.7
    footprint[tuple(size // 2 for size in shape)] = False
    data = random.integers(-999, 999, (9, 23, 71)[-len(shape) :]).astype("i2")
    save_array("footprint.h5", footprint.astype("u1"))
    step = ("--percentile", f"{percentile}:{format_sizes(shape)}")
    result = filter_values(data, *step, "--footprint", "footprint.h5:/data", "--devices", device)
    expected = scipy.ndimage.percentile_filter(data, percentile, footprint=footprint)
    np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        ("--median 513", "513 x 513 is past the limit of 262144"),
        ("--percentile 10:65,65,65", "65 x 65 x 65 is past the limit of 262144"),
        ("--min 8191,8191,8191 --footprint disk", "past the limit of 2097152"),
        ("--median 30 --footprint disk", "odd window sizes, not 30"),
    ],
)
def test_window_limits_are_named(arguments, expected_text):
    save_array("in.h5", np.zeros((3, 4, 5), "f4"))
    assert expected_text in run_refused("filter", "in.h5", "out.h5", *arguments.split(), status=2)


@pytest.mark.parametrize("dtype", ["u1", "i2"])
def test_expression_decodes_integer_medians(dtype, device):
    data = np.random.default_rng(3).integers(0, 99, (40, 300)).astype(dtype)
    data[9, 9] = 100
    attrs = {"_FillValue": np.array(100, dtype)}
    result = filter_values(data, "--expr", "median(x, 5) - x / 2", "--devices", device, attrs=attrs)
    expected = scipy.ndimage.median_filter(data, 5) - data / 2
    np.testing.assert_array_equal(result[12:], expected[12:])
    assert np.argwhere(np.isnan(result)).tolist() == [[9, 9]]
