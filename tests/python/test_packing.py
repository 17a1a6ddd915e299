"""Packed outputs, the precision that packing needs, and the fill values of integer outputs."""

import h5py
import netCDF4
import numpy as np
import pytest
from harness import filter_values, load_array, run_halotile, run_refused, save_array
from scipy import ndimage

STORED = np.random.default_rng(1).integers(-3000, 3000, (23, 300)).astype("i2")
MEAN = ndimage.uniform_filter(STORED.astype(float), 3)


def read_packing():
    with h5py.File("out.h5") as file:
        attrs = file["data"].attrs
        return np.ravel(attrs.get("scale_factor", 1))[0], np.ravel(attrs.get("add_offset", 0))[0]


def filter_and_unpack(stored, *arguments, attrs=None):
    result = filter_values(stored, *arguments, "--verify", "all", attrs=attrs)
    run_halotile("verify", "out.h5", "--verify", "all")
    scale, offset = read_packing()
    return result * np.float64(scale) + offset


@pytest.mark.parametrize("dtype", ["int16", "int32", "int64"])
@pytest.mark.parametrize("packing", [(0.01, 0.0), (-0.0015, 275.5), (0.001, 6371000.0)])
def test_integer_dtype_inherits_packing(packing, dtype, device):
    scale, offset = packing
    attrs = {"scale_factor": scale, "add_offset": offset}
    options = "--dtype", dtype, "--devices", device
    unpacked = filter_and_unpack(STORED, "--box", 3, *options, attrs=attrs)
    assert read_packing() == packing
    np.testing.assert_allclose(unpacked, MEAN * scale + offset, rtol=0, atol=0.51 * abs(scale))
    selected = filter_values(STORED, "--median", 3, *options, attrs=attrs)
    np.testing.assert_array_equal(selected, ndimage.median_filter(STORED, 3))


@pytest.mark.parametrize("input_dtype", ["float32", "int16", "int64"])
def test_pack_option_sets_packing(input_dtype, device):
    options = "--dtype", "int16", "--pack", "0.25,-100", "--devices", device
    maxima = filter_and_unpack(STORED.astype(input_dtype), "--max", 3, *options)
    assert read_packing() == (0.25, -100)
    np.testing.assert_array_equal(maxima, ndimage.maximum_filter(STORED, 3))


def test_pack_1_gives_whole_units():
    options = "--box", 3, "--dtype", "int16", "--pack", 1
    result = filter_values(STORED, *options, attrs={"scale_factor": 0.01})
    assert read_packing() == (1, 0)
    np.testing.assert_allclose(result, MEAN * 0.01, rtol=0, atol=0.5001)


def test_packed_output_marks_missing_elements():
    values = np.float32([[1.5, np.nan, 2.5, 1e9]])
    options = "--dtype", "uint8", "--pack", "0.5,1", "--fill-value", 255, "--verify", "all"
    assert filter_values(values, "--box", 1, *options).tolist() == [[1, 255, 3, 254]]


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ("--sobel x", lambda a: ndimage.sobel(a, 1)),
        ("--highpass 1", lambda a: a - ndimage.gaussian_filter(a, 1)),
        ("--taps-x 1,1,1", lambda a: ndimage.convolve1d(a, [1, 1, 1], 1)),
    ],
)
def test_inherited_offset_follows_steps_that_change_the_level(steps, expected):
    """With the input's offset, int16 spans only 226 to 324."""
    attrs = {"scale_factor": 0.0015, "add_offset": 275.0}
    unpacked = filter_and_unpack(STORED, *steps.split(), "--dtype", "int16", attrs=attrs)
    assert read_packing()[0] == 0.0015
    np.testing.assert_allclose(unpacked, expected(STORED * 0.0015 + 275), rtol=0, atol=0.0009)


def test_sum_inherits_only_a_common_packing():
    save_array("a.h5", STORED, {"scale_factor": 0.01})
    save_array("b.h5", STORED, {"scale_factor": 0.02})
    assert "--pack" in run_refused("sum", "a.h5", "b.h5", "out.h5", "--dtype", "int16", status=2)
    run_halotile("sum", "a.h5", "a.h5", "out.h5", "--dtype", "int16", "--verify", "all")
    assert read_packing() == (0.01, 0)
    np.testing.assert_array_equal(load_array("out.h5"), 2 * STORED)
    run_halotile("sum", "a.h5", "b.h5", "out.h5", "--dtype", "int16", "--pack", 0.03, "--force")
    np.testing.assert_array_equal(load_array("out.h5"), STORED)


@pytest.mark.parametrize(
    "options", ["--pack 0.1", "--pack 0 --dtype int16", "--pack 1e-320 --dtype int16"]
)
def test_invalid_packing_is_refused(options):
    command = "filter", save_array("in.h5", STORED), "out.h5", "--box", 3
    assert "--pack" in run_refused(*command, *options.split(), status=2)


@pytest.mark.parametrize(
    ("scale", "offset", "dtype"),
    [
        (0.0015, 275.0, "float32"),
        (0.15, 1e5, "float32"),
        (0.001, 6371000.0, "float64"),
        (-1e-5, -1000.0, "float64"),
        (1e-50, 0.0, "float64"),
        (1e37, 0.0, "float64"),
    ],
)
def test_output_dtype_resolves_input_packing(scale, offset, dtype):
    attrs = {"scale_factor": scale, "add_offset": offset}
    result = filter_values(STORED, "--box", 3, "--verify", "all", attrs=attrs)
    assert result.dtype == dtype
    np.testing.assert_allclose((result.astype(float) - offset) / scale, MEAN, rtol=0, atol=0.2)


@pytest.mark.parametrize(
    ("dtype", "value", "expected"),
    [("uint16", 7e4, 65534), ("int16", -32767, -32766), ("uint32", 1e10, 2**32 - 2)],
)
def test_integer_result_avoids_netcdf_default_fill(dtype, value, expected):
    with netCDF4.Dataset("in.nc", "w") as file:
        file.createDimension("x", 3)
        file.createVariable("field", "f4", ("x",))[:] = [value, 1, np.nan]
    run_halotile("filter", "in.nc", "out.nc", "--max", 1, "--dtype", dtype, "--verify", "all")
    run_halotile("verify", "out.nc", "--verify", "all")
    with netCDF4.Dataset("out.nc") as file:
        assert file["field"][:].tolist() == [expected, 1, None]
