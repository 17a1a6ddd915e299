"""--expr: the language, its arithmetic, window functions and mistakes."""

import json
import re
from pathlib import Path

import h5py
import numpy as np
import pytest
from harness import filter_values, load_array, run_halotile, run_refused, save_array
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

RANDOM = np.random.default_rng(14)
IMAGE = RANDOM.normal(3, 2, (37, 53)).astype("f4")
VOLUME = RANDOM.normal(3, 2, (7, 19, 23)).astype("f4")
NUMPY_NAMES = {name: getattr(np, name) for name in dir(np)}


def evaluate(text, data=IMAGE, *options, **keywords):
    return filter_values(data, "--expr", text, "--verify", "all", *options, **keywords)


def evaluate_with_numpy(text, x):
    *assignments, result = text.split(";")
    names = {**NUMPY_NAMES, "x": x}
    with np.errstate(all="ignore"):
        exec(";".join(assignments), names)
        return np.broadcast_to(eval(result, names), x.shape).astype(x.dtype)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    "text",
    [
        "x",
        "2.5",
        "1 - x - 2 * x / 3 / x + -x",
        "-x**2 + 2**-1 * x**-1 - +x + abs(x)**0.5",
        "x * 2**3**2 / 1_000 + .5e1 - 5.E-1 * (1 / 3)",
        "(x > 1) & (x <= 4) | ~(x >= 0) & (floor(x) != -1) | (round(x) == 6)",
        "a = x - 3; b = a * a; x = b + 1; where(a < 0, sqrt(x), -b)",
        "clip(x, 1, 4) + clip(x, None, 2) * minimum(x, 3) - maximum(pi, x)",
        "1 / floor(x) + round(floor(2 * x) / 2)",
    ],
)
def test_basic_arithmetic_has_the_bits_of_numpy(text, dtype, device):
    x = IMAGE.astype(dtype)
    assert_array_equal(evaluate(text, x, "--devices", device), evaluate_with_numpy(text, x))


def test_comparisons_chain_as_in_python():
    assert_array_equal(evaluate("1 < x <= 4"), (IMAGE > 1) & (IMAGE <= 4))


def generate_operands(dtype, seed):
    random, count = np.random.default_rng(seed), 4000
    info = np.finfo(dtype)
    specials = [0.0, -0.0, 1, -1, 2, -3, 0.5, 10, np.inf, -np.inf, info.tiny, info.max / 2]
    parts = [
        random.integers(0, 256, count * info.bits // 8, "u1").view(dtype),
        random.uniform(-2, 2, count),
        random.uniform(-1.1, 1.1, count) * np.log(info.max),
        1 + random.uniform(-1, 1, count) * 2 ** random.uniform(-30, 0, count),
        random.integers(0, 100000, count) * np.pi / 2,
        random.choice([*specials, info.smallest_subnormal], count),
    ]
    values = np.concatenate([part.astype(dtype) for part in parts])
    return random.permutation(np.where(np.isnan(values), 1, values)).reshape(-1, 400)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    "text",
    [
        *(f"{name}(x)" for name in ("exp", "log", "log10", "sin", "cos", "tan", "arctan")),
        *("arctan2(x, y)", "hypot(x, y)", "x**y"),
    ],
)
def test_functions_are_within_two_ulps(text, dtype, device):
    x, y = generate_operands(dtype, 1), generate_operands(dtype, 2)
    options = ["--input", f"y={save_array('y.h5', y)}"] if re.search(r"\by", text) else []
    result = evaluate(text, x, "--devices", device, *options)
    with np.errstate(all="ignore"):
        exact = eval(text, {**NUMPY_NAMES, "x": x.astype("g"), "y": y.astype("g")})
        rounded = exact.astype(dtype)
        is_special = ~np.isfinite(rounded) | (exact == 0)
        errors = (abs(result - exact) / abs(np.spacing(rounded)))[~is_special]
    assert errors.max() <= 2
    assert_array_equal(result[is_special], rounded[is_special])
    assert_array_equal(np.signbit(result[exact == 0]), np.signbit(rounded[exact == 0]))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_exact_powers_and_logarithms(dtype):
    exponents = np.arange(11, dtype=dtype)[None]
    for base in (2, 3, 10):
        assert evaluate(f"{base}**x", exponents).tolist() == [[base**k for k in range(11)]]
    assert_array_equal(evaluate("log10(10**x)", exponents), exponents)
    assert_array_equal(evaluate("(-x)**3", exponents), -exponents * exponents * exponents)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x > 0", [np.nan, 0, 1]),
        ("x != x", [np.nan, 0, 0]),
        ("(x > 9) & (x < 0)", [np.nan, 0, 0]),
        ("~(x > 0) | (x > 0)", [np.nan, 1, 1]),
        ("x**0", [np.nan, 1, 1]),
        ("1**x", [np.nan, 1, 1]),
        ("minimum(1, x) + maximum(x, 1)", [np.nan, 1, 3]),
        ("hypot(x, inf)", [np.nan, np.inf, np.inf]),
        ("isnan(x)", [1, 0, 0]),
        ("where(x > 0, 1, 2)", [np.nan, 2, 1]),
        ("where(isnan(x), 5, x)", [5, 0, 2]),
        ("where(x == 2, nan, 4)", [np.nan, 4, np.nan]),
        ("-1 / x", [np.nan, -np.inf, -0.5]),
        ("log(x - 2)", [np.nan, np.nan, -np.inf]),
    ],
)
def test_missing_operands(text, expected, device):
    data, attrs = np.array([[-99, 0, 2]], "i2"), {"_FillValue": np.int16(-99)}
    assert_array_equal(evaluate(text, data, "--devices", device, attrs=attrs)[0], expected)


def test_integers_never_wrap():
    result = evaluate("x * x - 300", np.array([[0, 255]], "u1"))
    assert (result.dtype, result.tolist()) == ("f4", [[-300, 64725]])
    result = evaluate("x + 1", np.array([[2**32 - 2]], "u4"))
    assert (result.dtype, result.tolist()) == ("f8", [[2**32 - 1]])


@pytest.mark.parametrize(
    ("text", "steps"),
    [
        ("gaussian(x, 2)", "--gaussian 2"),
        ("gaussian(x, (1, 2, 2))", "--gaussian 1,2,2"),
        ("gaussian(x, 1.5, order=(0, 1), truncate=3)", "--gaussian 1.5 --order 0,1 --truncate 3"),
        ("r = 3; median(x, 2 * r + 1, footprint='disk')", "--median 7 --footprint disk"),
        ("percentile(x, 10, [3, 5])", "--percentile 10:3,5"),
        ('box(x, 5, edge="wrap", missing="fill")', "--box 5 --edge wrap --missing fill"),
        ("box(x, 3, edge=('odd', 'constant=2'))", "--box 3 --edge odd,constant=2"),
        ("max(min(x, 3), edge='reflect', size=5)", "--min 3 --max 5"),
        ("tophat(despike(x, 1.5, 3), 5)", "--despike 1.5:3 --tophat 5"),
        ("std(fill_missing(x, 1), 3)", "--fill-missing 1 --std 3"),
        ("sobel(sharpen(x, 1, 0.5), 'y')", "--sharpen 1,0.5 --sobel y"),
        ("taps_x(x, (1, 2, 4), correlate=True)", "--taps-x 1,2,4 --correlate"),
        ("mask(x, [[1, 2], [3, 4]])", "--mask 1,2;3,4"),
        ("slope(x, spacing=(-2, 3))", "--slope --spacing=-2,3"),
    ],
)
def test_functions_equal_their_steps(text, steps):
    data = np.where(VOLUME > 7, np.nan, VOLUME)
    assert_array_equal(evaluate(text, data), filter_values(data, *steps.split()))


def test_keywords_replace_the_options_of_the_run():
    result = evaluate("min(x, 5) + max(x, 5, edge='nearest')", IMAGE, "--edge", "wrap")
    minimum = ndimage.minimum_filter(IMAGE, 5, mode="wrap")
    assert_array_equal(result, minimum + ndimage.maximum_filter(IMAGE, 5, mode="nearest"))


def test_x_is_the_result_of_the_earlier_steps():
    result = filter_values(IMAGE, "--max", 3, "--expr", "2 * x", "--min", 3, "--expr", "x - 1")
    assert_array_equal(result, ndimage.grey_closing(2 * IMAGE, 3) - 1)


def test_weights_files_are_stored_in_the_recipe():
    Path("mask.txt").write_text("0 0.1 0\n1 4 2\n0 1 0\n")
    result = evaluate("mask(min(x, 3, footprint='mask.txt'), 'mask.txt')")
    weights = np.loadtxt("mask.txt")
    minimum = ndimage.minimum_filter(IMAGE, footprint=weights != 0)
    assert_allclose(result, ndimage.convolve(minimum, weights), atol=1e-5)
    Path("mask.txt").unlink()
    run_halotile("verify", "out.h5", "--verify", "all")


def test_results_do_not_depend_on_bands(device):
    text = "d = x - median(x, 5); where(d > 0.5 * std(d, 7, edge='wrap'), log(d), gaussian(d, 1))"
    options = "--band-rows", 3, "--threads", 3, "--devices", device
    assert evaluate(text).tobytes() == evaluate(text, IMAGE, *options).tobytes()


@pytest.mark.parametrize(
    "text",
    ["box(x, 3) > x", "where(gaussian(x, 1) == x, 100, nan)", "floor(box(x, 7) * 10)"],
)
def test_verification_accepts_either_branch_at_a_threshold(text):
    result = evaluate(text, np.full((20, 30), 0.1, "f4"))
    assert np.isin(result[~np.isnan(result)], [0, 1, 100]).all()


@pytest.mark.parametrize("text", ["where(gaussian(x, 1) > 3, x, 0)", "sin(x) / exp(box(x, 3))"])
def test_verification_finds_a_wrong_element(text):
    result = evaluate(text)
    index = np.unravel_index(result.argmax(), result.shape)
    with h5py.File("out.h5", "r+") as file:
        file["data"][index] *= 1.001
    run_halotile("verify", "out.h5", "--verify", "all", status=3)


@pytest.mark.parametrize(
    ("text", "keeps_units"),
    [("x - median(x, 3)", True), ("where(x > 2, x, nan)", True), ("x - 273.15", False)],
)
def test_units_are_kept_only_if_certain(text, keeps_units):
    evaluate(text, attrs={"units": "K"})
    with h5py.File("out.h5") as file:
        assert ("units" in file["data"].attrs) == keeps_units


@pytest.mark.parametrize(
    ("text", "dtype", "packing", "expected"),
    [
        ("x + 1", "int16", (0.001, 290), [290, 291, 293]),
        ("x - 273", "int16", (0.001, 0), [16, 17, 19]),
        ("x - max(x, 3)", "int16", (0.001, 0), [-1, -2, 0]),
        ("2 * x", "int16", (0.001, 580), [578, 580, 584]),
        ("x > 289.5", "uint8", (1, 0), [0, 1, 1]),
    ],
)
def test_inherited_packing_holds_the_result(text, dtype, packing, expected):
    attrs = {"scale_factor": 0.001, "add_offset": 290.0}
    stored = evaluate(text, np.array([[-1000, 0, 2000]], "i2"), "--dtype", dtype, attrs=attrs)
    with h5py.File("out.h5") as file:
        attrs = file["data"].attrs
        assert (attrs.get("scale_factor", 1), attrs.get("add_offset", 0)) == packing
    assert_allclose(stored[0] * packing[0] + packing[1], expected)


def test_equal_subexpressions_count_once():
    assert_array_equal(evaluate("x = (x + x) / 2;" * 100 + "x"), IMAGE)
    repeated = "maximum(" * 90 + "x" + ", median(x * 2, 3) / 2)" * 90
    assert_array_equal(evaluate(repeated), np.maximum(IMAGE, ndimage.median_filter(IMAGE, 3)))
    with h5py.File("out.h5") as file:
        assert json.loads(file["data"].attrs["halotile_recipe"])["steps"][0]["value"] == repeated


@pytest.mark.parametrize(
    ("text", "column", "cause"),
    [
        ("x +", 4, "expected a value, but the expression ends"),
        ("x + * 2", 5, "found '\\*'"),
        ("2 * (x + 1", 11, "close the bracket at column 5"),
        ("x + 1)", 6, "found '\\)'"),
        ("x 2", 3, "expected an operator"),
        ("x ^ 2", 3, r"use \*\*"),
        ("x > 1 and x < 2", 7, "use &"),
        ("x > 1 & x < 2", 7, "each in parentheses"),
        ("~x", 1, "boolean inputs"),
        ("np.log(x)", 3, "module prefix"),
        ("x \u2212 1", 3, "ASCII"),
        ("x + 1.2.3", 5, "not a decimal number"),
        ("x + 0x10", 5, "not a decimal number"),
        ("x - dark", 5, "'dark' is not defined"),
        ("1 + logg(x)", 5, "no function named 'logg'"),
        ("hypot(x)", 1, "takes 2 arguments, not 1"),
        ("median(x)", 1, "takes 2 positional arguments, not 1"),
        ("max(x, x)", 8, "use minimum or maximum"),
        ("gaussian(x, -1)", 13, "gaussian"),
        ("box(x, 3, egde='wrap')", 16, "no keyword 'egde'"),
        ("box(x, 3, edge='warp')", 16, "warp"),
        ("box(x, 3, truncate=2)", 1, "no effect"),
        ("box(x, 3, edge='wrap', edge='wrap')", 29, "repeated"),
        ("x + box(x, 3, origin=5)", 5, "outside a window"),
        ("x + bin(x, 2)", 5, "use the step --bin"),
        ("mask(x, ((1, 2), (3,)))", 9, "equal length"),
        ("x + (1, 2)", 5, "found a tuple"),
        ("x + 'a", 5, "closing quote"),
        ("d = x", 6, "the result after an assignment"),
        ("x; x", 4, "the end after the result"),
        ("pi = 3; x", 1, "cannot be assigned"),
        ("mean(x, axis=2)", 1, "no axis 2"),
        pytest.param("(" * 5000 + "x" + ")" * 5000, 102, "limit of 100 levels", id="depth"),
        pytest.param("-" * 5000 + "x", 102, "limit of 100 levels", id="signs"),
        pytest.param("x" + "+x" * 300, 514, "limit of 256 distinct operations", id="operations"),
        pytest.param("x" + " " * 70000, 65537, "limit of 65536", id="length"),
    ],
)
def test_mistakes_name_their_column_and_cause(text, column, cause):
    save_array("in.h5", IMAGE)
    message = run_refused("filter", "in.h5", "out.h5", f"--expr={text}", status=2)
    assert re.search(f"column {column}: .*{cause}", message), message


def test_text_that_starts_with_a_minus_sign_is_no_option():
    save_array("in.h5", IMAGE)
    run_halotile("filter", "in.h5", "out.h5", "--expr", "-x")
    assert_array_equal(load_array("out.h5"), -IMAGE)
