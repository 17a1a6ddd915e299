"""Every step, and random chains of them, against scipy and against direct sums."""

import h5py
import numpy as np
import pytest
from harness import filter_values
from oracle import (
    ACCURACY,
    Rules,
    apply_scipy_step,
    assert_close,
    build_step_arguments,
    compute_expected,
)
from random_cases import (
    DTYPES,
    FILL,
    SCIPY_EDGES,
    STEPS,
    choose_item,
    generate_array,
    generate_case,
    generate_rules,
    generate_step,
    generate_steps,
    get_arithmetic_dtype,
)
from scipy import ndimage


def check_against_scipy(values, steps, rules, *options):
    actual = filter_values(
        values,
        *build_step_arguments(steps),
        *rules.build_arguments(steps),
        "--verify",
        "all",
        *options,
    )
    expected = values.astype(float)
    for name, value in steps:
        expected = apply_scipy_step(expected, name, value, rules)
    assert_close(
        actual,
        expected,
        compute_expected(values, steps, rules, get_arithmetic_dtype(values.dtype)).error,
    )


def check_case(seed, device):
    case = generate_case(seed)
    options = "--devices", device, "--verify", "all"
    actual = filter_values(case.stored, *case.build_arguments(), *options, attrs=case.attrs)
    expected = case.compute_expected()
    assert actual.dtype == case.get_output_dtype()
    with h5py.File("out.h5") as file:
        attrs = file["data"].attrs
        scale, offset = attrs.get("scale_factor", 1), attrs.get("add_offset", 0)
    assert scale == (case.attrs.get("scale_factor", 1) if actual.dtype.kind != "f" else 1)
    assert_close(actual, (expected.values - offset) / scale, expected.error / scale, FILL)


@pytest.mark.parametrize("edge", SCIPY_EDGES)
@pytest.mark.parametrize("name", STEPS)
def test_step_equals_scipy(name, edge):
    rng = np.random.default_rng([STEPS.index(name), SCIPY_EDGES.index(edge)])
    values = generate_array(rng, (41, 53), choose_item(rng, ("float32", "float64")))
    steps = [generate_step(rng, name)]
    check_against_scipy(values, steps, generate_rules(rng, (edge, edge)), "--devices", "cpu")


@pytest.mark.parametrize("name", STEPS)
def test_chain_equals_scipy(name, device):
    rng = np.random.default_rng(STEPS.index(name))
    values = generate_array(
        rng, (59, 83), choose_item(rng, ("uint8", "int16", "float32", "float64"))
    )
    steps = [generate_step(rng, name), *generate_steps(rng, 3), ("gaussian", (0.5, 0.5))]
    rules = generate_rules(rng, (choose_item(rng, SCIPY_EDGES),) * 2)
    check_against_scipy(values, steps, rules, "--devices", device, "--band-rows", 13)


@pytest.mark.parametrize("seed", range(30))
def test_random_case(seed, device):
    check_case(seed, device)


@pytest.mark.parametrize("seed", range(30, 120))
def test_more_random_cases(seed):
    check_case(seed, "cpu")


@pytest.mark.parametrize(
    ("step", "function"),
    [
        (("--gaussian", "1024,300"), lambda a: ndimage.gaussian_filter(a, (1024, 300))),
        (("--box", "8193,700"), lambda a: ndimage.uniform_filter(a, (8193, 700))),
        (("--max", "65,8193"), lambda a: ndimage.maximum_filter(a, (65, 8193))),
        (("--min", "130,97"), lambda a: ndimage.minimum_filter(a, (130, 97))),
    ],
)
def test_widest_windows(step, function, device):
    values = np.random.default_rng(1).random((150, 211), np.float32)
    actual = filter_values(values, *step, "--devices", device, "--band-rows", 64)
    assert_close(actual, function(values.astype(float)), ACCURACY["float32"])


def test_largest_mask(device):
    rng = np.random.default_rng(2)
    steps = [("mask", rng.uniform(-1, 1, (63, 63)))]
    check_against_scipy(
        generate_array(rng, (40, 70), "float32"), steps, Rules(), "--devices", device
    )


@pytest.mark.parametrize("dtype", DTYPES)
def test_default_output_types(dtype):
    values = generate_array(np.random.default_rng(3), (9, 11), dtype)
    assert filter_values(values, "--box", 3).dtype == get_arithmetic_dtype(dtype)
    assert filter_values(values, "--median", 3, "--max", 2).dtype == dtype
    assert filter_values(
        values, "--max", 3, attrs={"scale_factor": 2.0}
    ).dtype == get_arithmetic_dtype(dtype)


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
def test_rank_filters_preserve_64_bit_integers(dtype, device):
    top = np.iinfo(dtype).max
    offsets = np.random.default_rng(4).integers(0, 200, (19, 23))
    values = np.array(top, dtype) - offsets.astype(dtype)
    actual = filter_values(
        values, "--median", 3, "--min", 4, "--devices", device, "--verify", "all"
    )
    expected = ndimage.maximum_filter(ndimage.median_filter(offsets, 3), 4)
    np.testing.assert_array_equal(np.array(top, dtype) - actual, expected)


def test_float64_output_runs_in_float64():
    values = np.random.default_rng(5).random((30, 40), np.float32)
    actual = filter_values(values, "--gaussian", 2, "--dtype", "float64")
    assert_close(actual, ndimage.gaussian_filter(values.astype(float), 2), ACCURACY["float64"])


@pytest.mark.parametrize("spacing", [(-0.25, 30), (2, -0.5)])
def test_derivatives_divide_by_signed_spacing(spacing, device):
    y, x = np.indices((30, 40)) * np.reshape(spacing, (2, 1, 1))
    options = "--spacing", "{},{}".format(*spacing), "--devices", device, "--verify", "all"
    for steps, values, expected in [
        ("--sobel y", 3 * y + 4 * x, 24),
        ("--sobel x", 3 * y + 4 * x, 32),
        ("--gaussian 1 --order 1,0", 3 * y + 4 * x, 3),
        ("--gaussian 0 --order 1,1", 5 * y * x, 5),
        ("--gradient 1", 3 * y + 4 * x, 5),
        ("--laplacian 0", y**2 + 2 * x**2, 6),
    ]:
        actual = filter_values(values, *steps.split(), *options)
        np.testing.assert_allclose(actual[4:-4, 4:-4], expected, rtol=1e-8)


@pytest.mark.parametrize("axes", [(0, 1), (0, 2), (2, 0), (1, 3), (-1, -2)])
def test_axes_choose_the_frames(axes):
    values = np.random.default_rng(6).random((7, 9, 11, 5))
    actual = filter_values(
        values, "--taps-y", "1,2,4", "--box", "1,4", "--axes", "{},{}".format(*axes)
    )
    expected = ndimage.uniform_filter1d(ndimage.convolve1d(values, [1, 2, 4], axes[0]), 4, axes[1])
    assert_close(actual, expected, 7 * ACCURACY["float64"])


@pytest.mark.parametrize(
    ("step", "function"),
    [
        (("--gaussian", 3), lambda a: ndimage.gaussian_filter(a, 3, mode="constant")),
        (("--box", 40), lambda a: ndimage.uniform_filter(a, 40, mode="constant")),
        (("--taps", "1,2,4"), lambda a: ndimage.convolve1d(a, [1, 2, 4], mode="constant")),
        (("--sobel", "x"), lambda a: ndimage.sobel(a, mode="constant")),
        (("--gradient", 0), lambda a: abs(np.gradient(np.pad(a, 1))[1:-1])),
        (("--laplacian", 0), lambda a: ndimage.laplace(a, mode="constant")),
        (("--min", 5), lambda a: ndimage.minimum_filter(a, 5, mode="constant")),
        (("--median", 5), lambda a: ndimage.median_filter(a, 5, mode="constant")),
    ],
)
def test_vector_has_one_axis(step, function):
    values = np.random.default_rng(7).random(1009)
    actual = filter_values(values, *step, "--edge", "zero", "--verify", "all")
    assert_close(actual, function(values), 7 * ACCURACY["float64"])


@pytest.mark.parametrize("edge", ["mirror", "wrap"])
def test_small_budget_splits_bands_into_columns(edge, device):
    values = np.random.default_rng(8).random((40, 60011), np.float32)
    options = "--edge", edge, "--memory", "16M", "--threads", 2, "--devices", device
    actual = filter_values(values, "--max", 3, "--gaussian", 3, *options)
    expected = ndimage.maximum_filter(values.astype(float), 3, mode=edge)
    assert_close(actual, ndimage.gaussian_filter(expected, 3, mode=edge), ACCURACY["float32"])
