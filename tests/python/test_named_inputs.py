"""--input: broadcasting, the inputs' own encodings, and reductions in expressions."""

import os

import h5py
import numpy as np
import pytest
from harness import filter_values, load_array, run_halotile, run_refused, save_array
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

SHAPE = (3, 5, 11, 13)


def generate_array(shape, seed=0):
    return np.random.default_rng(seed).normal(10, 3, shape).astype("f4")


def evaluate(text, x, *options, **inputs):
    for name, data in inputs.items():
        options += ("--input", f"{name}={save_array(f'{name}.h5', data)}")
    return filter_values(x, "--expr", text, "--verify", "all", *options)


def save_named(path, data, dimensions):
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("data", data=data)
        for axis, name in enumerate(dimensions):
            file.create_dataset(name, data=np.arange(data.shape[axis])).make_scale(name)
            dataset.dims[axis].attach_scale(file[name])
    return f"{path}:/data"


@pytest.mark.parametrize("axes", ["2,3", "1,2,3", "0,2", "3,1", "1"])
@pytest.mark.parametrize(
    "shape", [SHAPE, (11, 13), (13,), (11, 1), (5, 1, 1), (5, 11, 13), (3, 1, 11, 13), (1, 1)]
)
def test_shapes_broadcast_as_in_numpy(shape, axes, device):
    x, other = generate_array(SHAPE), generate_array(shape, 1)
    options = "--axes", axes, "--band-rows", 4, "--devices", device, "--edge", "wrap"
    result = evaluate("max(x - a, 3) + min(a, 3)", x, *options, a=other)
    size = [3 if str(axis) in axes else 1 for axis in range(4)]
    expected = ndimage.maximum_filter(x - other, size, mode="wrap")
    expected += ndimage.minimum_filter(np.broadcast_to(other, SHAPE), size, mode="wrap")
    assert_array_equal(result, expected)


@pytest.mark.parametrize("dimensions", ["t", "xy", "ty", "yxt"])
def test_shapes_broadcast_by_dimension_name(dimensions):
    x, other = generate_array((6, 6, 6)), generate_array((6,) * len(dimensions), 1)
    named = f"a={save_named('a.h5', other, dimensions)}"
    run_halotile("filter", save_named("in.h5", x, "tyx"), "out.h5", "--input", named, "--expr=x*a")
    assert_array_equal(load_array("out.h5"), np.einsum(f"tyx,{dimensions}->tyx", x, other))
    run_halotile("verify", "out.h5", "--verify", "all")


def test_an_unknown_dimension_name_is_refused():
    named = f"a={save_named('a.h5', np.ones(6), ['depth'])}"
    source = save_named("in.h5", np.ones((6, 6)), "yx")
    message = run_refused("filter", source, "out.h5", "--input", named, "--expr=x*a", status=2)
    assert (
        "column 3: a of shape (depth: 6) does not broadcast to x of shape (y: 6, x: 6)" in message
    )


def test_each_input_has_its_own_encoding():
    attrs = {"scale_factor": 0.5, "_FillValue": np.int16(3)}
    save_array("a.h5", np.array([[1, 2, 3, 4]], "i2"), attrs)
    x = np.array([[1, 2, 2, 3]], "i2")
    result = filter_values(x, "--input", "a=a.h5", "--expr", "x + a", "--nodata", 1)
    assert_array_equal(result, [[np.nan, 3, np.nan, 5]])


def test_arithmetic_has_the_widest_dtype_of_the_inputs():
    result = evaluate("x + a", np.ones((2, 2), "f4"), a=np.full(2, 1e-12))
    assert (result.dtype, result[0, 0]) == ("f8", 1 + 1e-12)


def test_boolean_inputs_are_conditions():
    x, bad = generate_array((4, 5)), generate_array((4, 5), 1) > 10
    result = evaluate("where(~bad & (x > 9), x, nan)", x, bad=bad)
    assert_array_equal(result, np.where(~bad & (x > 9), x, np.nan))


def test_an_expression_need_not_use_x():
    other = generate_array(13)
    assert_array_equal(evaluate("a", generate_array(SHAPE), a=other), np.broadcast_to(other, SHAPE))


def test_inputs_broadcast_to_the_result_of_binning_and_reduction():
    x, other = generate_array((4, 6, 8)), generate_array((3, 4), 1)
    save_array("a.h5", other)
    steps = "--bin", "2:max", "--expr", "x - a", "--reduce", "min", "--expr", "x * a"
    expected = (x.reshape(4, 3, 2, 4, 2).max((2, 4)) - other).min(0) * other
    assert_array_equal(filter_values(x, *steps, "--input", "a=a.h5", "--verify", "all"), expected)


def test_a_region_is_that_part_of_the_whole_result():
    x, other, text = generate_array(SHAPE), generate_array((11, 13), 1), "box(x / a, 3) - mean(x)"
    part = evaluate(text, x, "--region", "1:3,2:9,5:", a=other)
    assert_array_equal(part, evaluate(text, x, a=other)[:, 1:3, 2:9, 5:])


@pytest.mark.parametrize("text", ["x - a", "x - mean(a * x, axis=0)"])
def test_inputs_larger_than_the_budget_are_streamed(text):
    x, other = generate_array((2, 1500, 2000)), generate_array((1500, 2000), 1)
    save_array("a.h5", other)
    options = "--input", "a=a.h5", "--expr", text, "--threads", 2
    assert_array_equal(filter_values(x, *options, "--memory", "24M"), filter_values(x, *options))


def test_reduction_of_a_reduced_array_larger_than_the_budget():
    x = generate_array((2, 1500, 2000))
    steps = "--reduce", "max", "--expr", "x - min(x, axis=0)", "--threads", 2, "--memory", "24M"
    assert_array_equal(filter_values(x, *steps), x.max(0) - x.max(0).min(0))


@pytest.mark.parametrize(
    "text",
    [
        "x - mean(a, axis=0)",
        "x - median(a, axis=0) * std(a, axis=-3)",
        "x / mean(a) + sum(a, axis=(0, 1)) - max(a, axis=None)",
        "x - mean(x, axis=0)",
        "x - min(x, axis=2, keepdims=True) + median(x, axis=None)",
        "d = mean(a, axis=0); (x - d) / (b - d) * mean(b - d)",
        "(x - mean(x)) / sqrt(mean((x - mean(x))**2))",
        "x * max(mean(a, axis=0), axis=0)",
    ],
)
def test_reductions_equal_those_of_numpy(text, device):
    arrays = {"a": generate_array((7, 11, 13), 1), "b": generate_array((11, 13), 2) + 30}
    arrays["a"][2, 3, 4] = np.nan
    x = generate_array(SHAPE[1:])
    inputs = {name: data for name, data in arrays.items() if f"({name}" in text}
    names = {name: getattr(np, f"nan{name}") for name in ("mean", "median", "std", "sum")}
    names |= {"min": np.nanmin, "max": np.nanmax, "sqrt": np.sqrt, "x": x, **arrays}
    assignments, _, last = text.rpartition("; ")
    exec(assignments, names)
    result = evaluate(text, x, "--devices", device, **inputs)
    assert_allclose(result, eval(last, names), rtol=1e-5, atol=1e-5)


def test_reductions_see_earlier_steps_and_windows():
    x, dark = generate_array((4, 9, 10)), generate_array((3, 9, 10), 1)
    save_array("dark.h5", dark)
    text = "x - max(x, axis=0) + min(max(dark, 3), axis=0)"
    result = filter_values(x, "--min", 3, "--input", "dark=dark.h5", "--expr", text)
    x, dark = ndimage.minimum_filter(x, (1, 3, 3)), ndimage.maximum_filter(dark, (1, 3, 3))
    assert_array_equal(result, x - x.max(0) + dark.min(0))
    run_halotile("verify", "out.h5", "--verify", "all")


def test_precomputed_windows_have_the_bits_of_whole_inputs():
    x, frame = generate_array(SHAPE), generate_array(SHAPE[2:], 1)
    frame[3, 4] = np.nan
    text = "x / gaussian(log(a) * b, 2, missing='fill') + std(a, 3) * median(b, 3)"
    inputs = {"a": frame, "b": generate_array(13, 2)}
    whole_inputs = {name: np.broadcast_to(data, SHAPE) for name, data in inputs.items()}
    assert evaluate(text, x, **inputs).tobytes() == evaluate(text, x, **whole_inputs).tobytes()


def test_shards_join_to_the_whole_result():
    text = "gaussian(x - mean(a, axis=0), 1)"
    whole = evaluate(text, generate_array((4, 90, 70)), a=generate_array((3, 90, 70), 1))
    for index in range(3):
        options = "--input", "a=a.h5", "--expr", text, "--shard", f"{index}/3"
        run_halotile("filter", "in.h5", "parts.h5", *options)
    run_halotile("join", "parts.h5")
    assert_array_equal(load_array("parts.h5"), whole)


def test_verify_notices_a_changed_input():
    evaluate("x - a", generate_array((4, 5)), a=generate_array(5, 1))
    save_array("a.h5", generate_array(5, 2))
    os.utime("a.h5", (0, 0))
    with pytest.raises(AssertionError, match=r"a\.h5"):
        run_halotile("verify", "out.h5", "--verify", "all")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--input a=a.h5 --expr x+a", "a of shape (3, 5) does not broadcast to x of shape (4, 5)"),
        ("--input a=stack.h5 --expr x+a", "must have all the axes"),
        ("--input a=a.h5 --expr x", "no --expr uses it"),
        ("--input a=a.h5 --box 3", "needs --expr"),
        ("--input a.h5 --expr x", "NAME=FILE"),
        ("--input x=a.h5 --expr x", "reserve that name"),
        ("--input 2a=a.h5 --expr x", "cannot name an input"),
        ("--input a=a.h5 --input a=in.h5 --expr a", "given twice"),
        (" ".join(f"--input a{i}=a.h5" for i in range(32)) + " --expr x", "limit of 31"),
    ],
    ids=lambda value: value[:40],
)
def test_wrong_inputs_are_usage_errors(options, cause):
    for name, shape in (("in.h5", (4, 5)), ("a.h5", (3, 5)), ("stack.h5", (2, 4, 5))):
        save_array(name, np.ones(shape))
    assert cause in run_refused("filter", "in.h5", "out.h5", *options.split(), status=2)
