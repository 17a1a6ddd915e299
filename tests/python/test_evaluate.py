"""halotile.evaluate."""

import halotile
import numpy as np
import pytest
import scipy.ndimage
import xarray
from harness import count_gpus, filter_values, save_array

RANDOM = np.random.default_rng(0)
FRAMES = RANDOM.integers(200, 900, (5, 33, 47), np.uint16)
DARK = RANDOM.uniform(0, 100, (33, 47)).astype(np.float32)
GAINS = RANDOM.uniform(1000, 2000, (5, 1, 1)).astype(np.float32)
EXPRESSION = "d = -log((x - dark) / (gain - dark)); d - median(d, 3)"


def test_result_has_the_bits_of_the_file_path():
    result = halotile.evaluate(EXPRESSION, x=FRAMES, dark=DARK, gain=GAINS)
    absorption = -np.log((FRAMES - DARK.astype(float)) / (GAINS - DARK.astype(float)))
    expected = absorption - scipy.ndimage.median_filter(absorption, (1, 3, 3))
    np.testing.assert_allclose(result, expected, atol=1e-5)
    inputs = [
        f"--input={n}={save_array(f'{n}.h5', a)}" for n, a in (("dark", DARK), ("gain", GAINS))
    ]
    from_file = filter_values(FRAMES, "--expr", EXPRESSION, *inputs)
    np.testing.assert_array_equal(result, from_file, strict=True)


def test_numbers_do_not_widen_the_arithmetic():
    result = halotile.evaluate("a * b + c", a=DARK[:, :1], b=DARK[0], c=0.5)
    np.testing.assert_array_equal(result, DARK[:, :1] * DARK[0] + np.float32(0.5), strict=True)


def test_output_may_be_a_type_or_an_input():
    assert halotile.evaluate("x / 3", x=DARK, output=float)[0, 0] == float(DARK[0, 0]) / 3
    array = DARK.copy()
    assert halotile.evaluate("2 * x", x=array[::-1], output=array) is array
    np.testing.assert_array_equal(array, 2 * DARK[::-1])


def test_data_arrays_broadcast_by_name():
    frames = xarray.DataArray(FRAMES, {"y": np.arange(33)}, ("time", "y", "x"))
    dark = xarray.DataArray(DARK.T, dims=("x", "y"))
    xarray.testing.assert_identical(
        halotile.evaluate("x - dark", dark=dark, x=frames), frames - dark
    )


@pytest.mark.parametrize(
    ("error", "expected_text", "expression", "arrays"),
    [
        (ValueError, "column 5", "x + * 2", {"x": DARK}),
        (ValueError, "dark", "x - dark", {"x": DARK}),
        (ValueError, "x", "x - dark", {"dark": DARK}),
        (ValueError, "broadcast", "x - dark", {"x": DARK, "dark": DARK.T}),
        (ValueError, "broadcast", "a - b", {"a": DARK, "b": DARK.T}),
        (TypeError, "complex", "x", {"x": DARK * 1j}),
        (TypeError, "at least one array", "a", {"a": 1}),
    ],
)
def test_wrong_arguments_raise(error, expected_text, expression, arrays):
    with pytest.raises(error, match=expected_text):
        halotile.evaluate(expression, **arrays)


@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_gpu_arrays_get_the_hosts_bits(library):
    if not count_gpus():
        pytest.skip("no GPU")
    module = pytest.importorskip(library)
    upload = module.asarray if library == "cupy" else lambda array: module.from_numpy(array).cuda()
    for name in ("x", "frames"):
        arrays = {name: FRAMES, "dark": DARK, "gain": GAINS}
        expression = EXPRESSION.replace("(x", f"({name}") + " + offset"
        result = halotile.evaluate(
            expression, offset=2, **{n: upload(a) for n, a in arrays.items()}
        )
        expected = halotile.evaluate(expression, offset=2, **arrays)
        np.testing.assert_array_equal(np.float32(result.tolist()), expected)
