"""Weighted steps that skip missing elements although weights are negative or tiny."""

import numpy as np
import pytest
from harness import filter_values
from oracle import Rules, assert_close, build_step_arguments, compute_expected

NAN = np.nan


def make_sparse_array(dtype, missing_fraction):
    rng = np.random.default_rng(1)
    values = rng.uniform(1, 100, (40, 150)).astype(dtype)
    values[rng.random(values.shape) < missing_fraction] = NAN
    return values


def make_mask(negative_weight):
    """The positive weights total 100."""
    mask = np.zeros((7, 5))
    mask[1:6] = 4
    mask[0, 1] = mask[6, 4] = -negative_weight / 2
    return mask


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("missing", "fraction"), [("skip", 0.05), ("fill", 0.93)])
@pytest.mark.parametrize(
    "step",
    [
        ("mask", make_mask(1e-9)),
        ("mask", make_mask(1)),
        ("taps", ([-0.002, 0.3, 0.4, 0.3], [0.2, 0.5, 0.3, -0.003, 0.001])),
    ],
)
def test_small_negative_weights_skip(step, missing, fraction, dtype, device):
    values = make_sparse_array(dtype, fraction)
    options = "--missing", missing, "--devices", device, "--verify", "all"
    actual = filter_values(values, *build_step_arguments([step]), *options)
    assert not np.isnan(actual[~np.isnan(values)]).any()
    expected = compute_expected(values, [step], Rules(missing=missing), dtype)
    assert_close(actual, expected.values, expected.error)


@pytest.mark.parametrize(
    "step", [("mask", make_mask(1.001)), ("taps", ([-0.006, 1, 0], [0, 1, -0.006]))]
)
def test_negative_weights_over_the_limit_spread(step):
    values = make_sparse_array("float32", 0.01)
    actual = filter_values(values, *build_step_arguments([step]), "--verify", "all")
    expected = compute_expected(values, [step], Rules(missing="spread"))
    assert_close(actual, expected.values, expected.error)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("window", "expected"),
    [
        ([NAN, NAN, NAN, 7, NAN], NAN),  # the valid weight is negative
        ([5, 6, NAN, 7, NAN], NAN),  # it is 0, but for rounding
        ([5, 6, NAN, NAN, NAN], 17 / 3),
    ],
)
def test_window_without_positive_valid_weight_is_missing(window, expected, dtype, device):
    options = "--correlate", "--missing", "fill", "--devices", device, "--verify", "all"
    actual = filter_values(
        np.array([window], dtype), "--taps-x", "0.001,0.002,1,-0.003,0", *options
    )
    np.testing.assert_allclose(actual[0, 2], expected, rtol=1e-5)


@pytest.mark.parametrize("value", [1e-30, 0.001, 3e37])
@pytest.mark.parametrize("truncate", [6, 10, 20])
def test_fill_does_not_underflow(truncate, value, device):
    """Every window contains the one valid element. Its weight falls to 1e-17, 1e-45 or 1e-175."""
    radius = 2 * truncate
    values = np.full((2 * radius + 1,) * 2, NAN, "f4")
    values[radius, radius] = value
    options = "--missing", "fill", "--edge", "constant=nan", "--devices", device, "--verify", "all"
    actual = filter_values(values, "--gaussian", 2, "--truncate", truncate, *options)
    assert actual.dtype == "f4"
    np.testing.assert_allclose(actual, value, rtol=1e-6)


def test_skip_does_not_underflow_without_centre_weight(device):
    values = np.float32([[NAN, 5, 1e-20]])
    options = "--correlate", "--devices", device, "--verify", "all"
    actual = filter_values(values, "--mask", "1,0,1e-30", *options)
    np.testing.assert_allclose(actual[0, 1], 1e-20, rtol=1e-6)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_weights_that_underflow_float64_fill_nothing(dtype, device):
    values = np.full((61, 61), NAN, dtype)
    values[30, 30] = 1e-9
    options = "--missing", "fill", "--edge", "constant=nan", "--devices", device, "--verify", "all"
    actual = filter_values(values, "--gaussian", 1, "--truncate", 30, *options)
    distance = np.hypot(*(np.indices(values.shape) - 30))
    assert np.isnan(actual[distance > 36]).all() and not np.isnan(actual[distance < 35]).any()
    np.testing.assert_allclose(actual[~np.isnan(actual)], 1e-9, rtol=1e-6)


@pytest.mark.parametrize("truncate", [4, 5])
def test_ordinary_gaussians_fill_in_float32(truncate):
    """Without missing elements the modes give the same bits, unless the precision differs."""
    values = make_sparse_array("float32", 0)
    step = "--gaussian", 2, "--truncate", truncate, "--missing"
    assert (
        filter_values(values, *step, "fill").tobytes()
        == filter_values(values, *step, "spread").tobytes()
    )
