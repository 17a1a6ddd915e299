"""The commands that have several inputs, or none."""

import numpy as np
import pytest
from harness import load_array, run_halotile, run_refused, save_array
from oracle import ACCURACY, assert_close, join_numbers
from random_cases import DTYPES, generate_array


def run_sum(inputs, *options):
    names = [save_array(f"{index}.h5", values) for index, values in enumerate(inputs)]
    run_halotile("sum", *names, "out.h5", "--force", "--no-sync", "--verify", "all", *options)
    return load_array("out.h5")


def run_generate(pattern, shape, *options):
    run_halotile("generate", pattern, "out.h5", "--shape", shape, "--force", "--no-sync", *options)
    return load_array("out.h5")


@pytest.mark.parametrize(("count", "shape"), [(2, (1001,)), (5, (3, 17, 31)), (64, (23, 301))])
def test_weighted_sum(count, shape, device):
    rng = np.random.default_rng(count)
    inputs = rng.random((count, *shape), np.float32)
    inputs[rng.random(inputs.shape) < 0.002] = np.nan
    weights = np.round(rng.uniform(-2, 2, count), 2)
    result = run_sum(
        inputs, "--weights", join_numbers(weights), "--devices", device, "--band-rows", 7
    )
    assert result.dtype == "float32"
    assert_close(result, np.tensordot(weights, inputs, 1), ACCURACY["float32"] * abs(weights).sum())


def test_sum_of_every_dtype(device):
    rng = np.random.default_rng(1)
    inputs = [generate_array(rng, (9, 70), dtype) for dtype in DTYPES]
    result = run_sum(inputs, "--devices", device)
    assert result.dtype == "float64"
    assert_close(result, sum(values.astype(float) for values in inputs), 1e-9)


def test_integer_sum_is_clamped_and_keeps_missing_values():
    inputs = np.uint8([[200, 1, 9, 3]]), np.uint8([[200, 2, 5, 6]])
    result = run_sum(inputs, "--dtype", "uint8", "--nodata", 9, "--weights", "1,1.01")
    assert result.tolist() == [[255, 3, 9, 10]]


def test_missing_value_propagates_with_zero_weight():
    assert np.isnan(run_sum([[[np.nan]], [[1.0]]], "--weights", "0,1"))


def test_sum_rejects_other_shapes_and_counts():
    save_array("a.h5", np.ones((3, 4)))
    save_array("b.h5", np.ones((4, 3)))
    message = run_refused("sum", "a.h5", "b.h5", "out.h5", status=1)
    assert "3x4" in message and "4x3" in message
    assert "--weights" in run_refused(
        "sum", "a.h5", "a.h5", "out.h5", "--weights", "1,2,3", status=2
    )
    assert "64" in run_refused("sum", *["a.h5"] * 65, "out.h5", status=2)


def test_random_values_are_uniform_and_uncorrelated():
    values = run_generate("random", "2x300x401", "--verify", "all")
    assert values.shape == (2, 300, 401) and values.dtype == "float32"
    assert values.min() >= 0 and values.max() < 1
    counts = np.histogram(values, 10, (0, 1))[0]
    np.testing.assert_allclose(counts, values.size / 10, rtol=0.03)
    for axis in range(3):
        assert abs(np.corrcoef(values.ravel(), np.roll(values, 1, axis).ravel())[0, 1]) < 0.01


def test_random_values_depend_only_on_seed(device):
    values = run_generate("random", "90x131", "--seed", 7, "--devices", "cpu")
    assert (run_generate("random", "90x131", "--seed", 8) != values).mean() > 0.99
    again = run_generate("random", "90x131", "--seed", 7, "--band-rows", 11, "--devices", device)
    assert again.tobytes() == values.tobytes()


def test_julia_counts(device):
    rows, cols = 60, 101
    result = run_generate("julia", f"{rows}x{cols}", "--c", "-0.4,0.6", "--devices", device)
    y, x = np.indices((rows, cols), float)
    x, y = (x - (cols - 1) / 2) * (2.4 / rows), ((rows - 1) / 2 - y) * (2.4 / rows)
    counts, inside = np.zeros((rows, cols)), True
    with np.errstate(over="ignore", invalid="ignore"):
        for _ in range(255):
            inside &= x * x + y * y <= 4
            counts += inside
            x, y = x * x - y * y - 0.4, 2 * x * y + 0.6
    np.testing.assert_array_equal(result, counts)
    assert len(np.unique(result)) > 50
