"""Footprints, morphology, despiking, filling, deviations, and gradients beside missing elements."""

import h5py
import numpy as np
import pytest
from harness import filter_values, run_halotile, run_refused, save_array
from oracle import Rules, fit_planes, join_numbers
from scipy import ndimage

MORPHOLOGY = {
    "open": ndimage.grey_opening,
    "close": ndimage.grey_closing,
    "tophat": ndimage.white_tophat,
}
VERIFY = "--verify", "all"


def make_disk(sizes):
    offsets = np.ogrid[tuple(slice(-(size // 2), size // 2 + 1) for size in sizes)]
    return (
        sum((offset / (size // 2)) ** 2 for offset, size in zip(offsets, sizes, strict=True))
        <= 1 + 1e-12
    )


def generate_values(shape, dtype="float32"):
    return np.random.default_rng(0).uniform(0, 120, shape).astype(dtype)


@pytest.mark.parametrize("sizes", [(5, 5), (4, 7), (2, 3, 4)])
@pytest.mark.parametrize("name", MORPHOLOGY)
def test_morphology_equals_scipy(name, sizes):
    values = generate_values((9, 17, 23)[-len(sizes) :])
    actual = filter_values(values, f"--{name}", join_numbers(sizes), *VERIFY)
    np.testing.assert_array_equal(actual, MORPHOLOGY[name](values, sizes))


@pytest.mark.parametrize("shape", ["disk", "ball", "file", "volume file"])
def test_footprint_shapes_every_window(shape):
    footprint = {
        "disk": make_disk((11, 7)),
        "ball": make_disk((3, 5, 5)),
        "file": np.array([[1, 1, 0, 0], [0, 1, 0, 1], [1, 0, 0, 0]], bool),
        "volume file": generate_values((2, 3, 4)) > 50,
    }[shape]
    values = generate_values((7, 19, 23)[-footprint.ndim :], "float64")
    name = save_array("footprint.h5", footprint * 1.0) if "file" in shape else "disk"
    size = join_numbers(footprint.shape)
    steps = {
        ("--median", size): ndimage.median_filter(values, footprint=footprint),
        ("--percentile", "85:" + size): ndimage.percentile_filter(values, 85, footprint=footprint),
        ("--max", size): ndimage.maximum_filter(values, footprint=footprint),
        ("--box", size): ndimage.correlate(values, footprint / footprint.sum()),
        ("--std", size): ndimage.generic_filter(values, np.std, footprint=footprint),
        **{
            (f"--{step}", size): function(values, footprint=footprint)
            for step, function in MORPHOLOGY.items()
        },
    }
    for step, expected in steps.items():
        actual = filter_values(values, *step, "--footprint", name, *VERIFY)
        np.testing.assert_allclose(actual, expected, rtol=1e-10, err_msg=str(step))
    run_halotile("verify", "out.h5")


@pytest.mark.parametrize(
    ("dtype", "expected_dtype"), [("uint8", "uint8"), ("uint32", "uint32"), ("int8", "float32")]
)
def test_tophat_keeps_a_dtype_that_holds_every_difference(dtype, expected_dtype):
    limits = np.iinfo(dtype)
    values = np.random.default_rng(1).integers(limits.min, limits.max, (20, 30), dtype)
    actual = filter_values(values, "--tophat", 7, "--footprint", "disk", *VERIFY)
    assert actual.dtype == expected_dtype
    np.testing.assert_array_equal(
        actual, ndimage.white_tophat(values * 1.0, footprint=make_disk((7, 7)))
    )


@pytest.mark.parametrize(
    "dtype", ["uint8", "int16", "uint32", "int64", "uint64", "float16", "float32", "float64"]
)
def test_despike_replaces_only_outliers(dtype):
    small = generate_values((21, 33), "int64")
    median = ndimage.median_filter(small, 3)
    offset = np.dtype(dtype).type(2**62 if dtype.endswith("int64") else 0)
    actual = filter_values(small.astype(dtype) + offset, "--despike", "30:3", *VERIFY)
    assert actual.dtype == dtype
    assert (abs(small - median) == 30).any()
    np.testing.assert_array_equal(
        actual - offset, np.where(abs(small - median) > 30, median, small)
    )


def test_despike_keeps_packed_and_special_elements():
    stored = np.full((5, 6), 100, "int16")
    stored[1, 1], stored[3, 4], stored[2, 2] = 9000, 140, -1
    attrs = {"scale_factor": 0.01, "add_offset": 273.15, "_FillValue": np.int16(-1)}
    actual = filter_values(stored, "--despike", "0.5:3", *VERIFY, attrs=attrs)
    np.testing.assert_array_equal(actual, np.where(stored == 9000, 100, stored), strict=True)
    with h5py.File("out.h5") as file:
        assert file["data"].attrs["scale_factor"] == 0.01
    values = np.array([0, -0.0, 0, np.nan, 0, 0, np.inf, 0, 0, np.inf, np.inf], "float32")
    expected = np.array([0, -0.0, 0, np.nan, 0, 0, 0, 0, 0, np.inf, np.inf], "float32")
    assert filter_values(values, "--despike", "1:3", *VERIFY).tobytes() == expected.tobytes()


@pytest.mark.parametrize("sigmas", [(1.5, 1.5), (1, 0.7, 2)])
def test_fill_missing_changes_only_missing_elements(sigmas):
    values = generate_values((7, 40, 45)[-len(sigmas) :])
    values[values > 100] = values[..., 10:35, 10:35] = np.nan
    is_valid = ~np.isnan(values)
    actual = filter_values(values, "--fill-missing", join_numbers(sigmas), *VERIFY)
    with np.errstate(invalid="ignore"):
        expected = ndimage.gaussian_filter(
            np.nan_to_num(values.astype(float)), sigmas
        ) / ndimage.gaussian_filter(is_valid * 1.0, sigmas)
    np.testing.assert_array_equal(actual[is_valid], values[is_valid])
    np.testing.assert_allclose(actual[~is_valid], expected[~is_valid], rtol=1e-5)
    assert np.isnan(actual).any()


def test_std_is_accurate_beside_a_large_mean():
    values = (290 + 0.01 * np.random.default_rng(2).normal(size=(30, 40))).astype("float32")
    values[20:, 25:] = 290.1
    values[3, 4] = np.nan
    expected = ndimage.generic_filter(values.astype(float), np.nanstd, 5)
    expected[3, 4], expected[22:, 27:] = np.nan, 0
    np.testing.assert_allclose(filter_values(values, "--std", 5, *VERIFY), expected, rtol=1e-4)


@pytest.mark.parametrize("step", [("--gaussian", 3), ("--median", 5), ("--box", 41)])
def test_odd_edge_keeps_a_ramp(step):
    ramp = (3 * np.arange(9)[:, None] + np.arange(14)).astype("uint8")
    actual = filter_values(ramp, *step, "--edge", "odd", *VERIFY)
    np.testing.assert_allclose(actual, ramp, atol=2e-5)


@pytest.mark.parametrize("missing", ["skip", "fill"])
@pytest.mark.parametrize("slopes", [(0.75,), (3, -4), (2, -3, 6)])
def test_gradient_beside_missing_elements_is_exact_on_a_plane(slopes, missing):
    shape = (11, 23, 140)[-len(slopes) :]
    values = 290.0 + np.tensordot(slopes, np.indices(shape), 1)
    is_missing = np.random.default_rng(3).random(shape) < 0.25
    values[is_missing] = np.nan
    axes = join_numbers(range(len(shape)))
    actual = filter_values(
        values,
        "--gradient",
        1.5,
        "--axes",
        axes,
        "--edge",
        "constant=nan",
        "--missing",
        missing,
        "--spacing",
        2,
        *VERIFY,
    )
    weight = ndimage.gaussian_filter(~is_missing * 1.0, 1.5, mode="constant")
    expected = np.where(
        (weight < 0.5) | (is_missing & (missing == "skip")), np.nan, np.linalg.norm(slopes) / 2
    )
    np.testing.assert_allclose(actual, expected, rtol=1e-10)
    assert np.isfinite(actual).mean() > 0.5


def test_gradient_equals_least_squares_and_keeps_the_bits_of_whole_windows():
    values = generate_values((40, 50))
    plain = filter_values(values, "--gradient", 1)
    values[:15][values[:15] > 80] = np.nan
    actual = filter_values(values, "--gradient", 1, *VERIFY)
    np.testing.assert_array_equal(actual[19:], plain[19:])
    expected = np.where(
        np.isnan(values), np.nan, fit_planes(values.astype(float), (1, 1), Rules())[0]
    )
    np.testing.assert_allclose(actual, expected, atol=1e-4)
    assert np.isnan(filter_values(values, "--gradient", 1, "--missing", "spread")[:15]).all()


def test_gradient_is_missing_where_valid_elements_lie_on_a_line():
    values = np.where(np.eye(12), np.arange(12.0), np.nan)
    assert np.isnan(
        filter_values(values, "--gradient", 0.4, "--edge", "constant=nan", *VERIFY)
    ).all()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (("--percentile", "101:3"), "from 0 to 100"),
        (("--percentile", "50"), "P:N"),
        (("--despike", "-1:3"), "a threshold from 0 up"),
        (("--median", 4, "--footprint", "disk"), "odd"),
        (("--gaussian", 1, "--footprint", "disk"), "no effect"),
        (("--median", 5, "--footprint", "1,1,1;0,1,0"), "differs from the --footprint"),
        (("--median", 2, "--footprint", "0,0;0,0"), "empty"),
        (("--median", 513), "limit"),
        (("--slope", "--light", "10,20"), "no effect"),
        (("--hillshade", "--light", "10,95"), "altitude from 0 to 90"),
        (("--bin", "2:std"), "mean, sum, min, max, median or mode"),
        (("--reduce", "mode"), "std, median or count"),
    ],
)
def test_invalid_step_is_rejected(arguments, expected):
    save_array("in.h5", np.zeros((5, 6), "float32"))
    assert expected in run_refused("filter", "in.h5", "out.h5", *arguments, status=2)
