"""Packing, and which elements are missing."""

from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
from harness import run_halotile, save_array
from numpy import float32, int8, int16, nan
from reading import describe_datasets, get_read_error, read_values

UINT64_MAX = 2**64 - 1

# The stored dtype and elements, the attributes, and the expected values.
CASES = {
    "fill": ("i2", [1, -9], {"_FillValue": int16(-9)}, [1, nan]),
    "several markers": ("i2", [1, 2, 3], {"missing_value": [1, 3]}, [nan, 2, nan]),
    "a wider marker": ("f4", [1, 1e20], {"missing_value": 1e20}, [1, nan]),
    "a marker that cannot occur": ("u1", [44, 2], {"missing_value": [300, 2.5]}, [44, 2]),
    "a marker as text": ("f4", [1, -999], {"missing_value": "-999"}, [1, nan]),
    "a marker that is no number": ("f4", [0, 1], {"missing_value": "N/A"}, [0, 1]),
    "a marker past 53 bits": (
        "u8",
        [UINT64_MAX, UINT64_MAX - 1],
        {"_FillValue": np.uint64(UINT64_MAX)},
        [nan, UINT64_MAX],
    ),
    "infinity": ("f4", [np.inf, 1], {"valid_min": 2.0}, [np.inf, nan]),
    "range": ("i2", [0, 1, 5, 6], {"valid_range": [1, 5]}, [nan, 1, 5, nan]),
    "range as text": ("f4", [0, 1, 6], {"valid_range": "1.f, 5.f"}, [nan, 1, nan]),
    "fractional range": ("i2", [1, 2, 4, 5], {"valid_range": [1.5, 4.5]}, [nan, 2, 4, nan]),
    "range past the type": ("u1", [0, 255], {"valid_range": [-5, 999]}, [0, 255]),
    "a wider maximum": ("f4", [0.1, 0.2], {"valid_max": 0.1}, [0.1, nan]),
    "packing": ("i2", [100], {"scale_factor": 0.01, "add_offset": 280.0}, [281]),
    "packed range": ("i2", [5, 6], {"scale_factor": 10.0, "valid_max": int16(5)}, [50, nan]),
    "unpacked range": (
        "i2",
        [-1, 0, 50, 100, 101, 200],
        {"scale_factor": 0.01, "valid_range": [0.0, 1.0]},
        [nan, 0, 0.5, 1, nan, nan],
    ),
    "unpacked range in float32": (
        "i2",
        [100, 101],
        {"scale_factor": float32(0.1), "valid_max": float32(10)},
        [10, nan],
    ),
    "negative scale": (
        "i4",
        [-5, -4, -2, -1],
        {"scale_factor": -2.0, "valid_range": [3.0, 8.0]},
        [nan, 8, 4, nan],
    ),
    "unsigned": (
        "i1",
        [0, 1, -128, -3, -2, -1],
        {"_Unsigned": "true", "_FillValue": int8(-128), "valid_range": int8([1, -3])},
        [nan, 1, nan, 253, nan, nan],
    ),
    "signed": ("u1", [255, 1], {"_Unsigned": "false"}, [-1, 1]),
    "unsigned by its range": ("i1", [-2, 7], {"valid_range": int16([0, 255])}, [254, 7]),
    "unsigned by an HDF4 range": ("i1", [-2, 7], {"valid_range": int8([0, -1])}, [254, 7]),
    "unsigned by its bounds": ("i1", [-6, -2], {"valid_min": 1, "valid_max": 250}, [250, nan]),
    "signed with an unpacked range": (
        "i1",
        [-128, 127],
        {"add_offset": 128.0, "valid_range": [0.0, 255.0]},
        [0, 255],
    ),
    "signed despite its range": (
        "i1",
        [-2, 7],
        {"valid_range": int16([0, 255]), "_Unsigned": "false"},
        [nan, 7],
    ),
    "spellings of markers": (
        "i2",
        [1, 2, 3, 4, 5, 6, 7],
        {
            "Fill Value": 1,
            "FILLVALUE": [2],
            "Missing_Value": "3",
            "data ignore value": np.bytes_(" 4.0 "),
            "NoData": float32(5),
            "CodeMissingValue": np.array(["6"], "S8"),
        },
        [nan, nan, nan, nan, nan, nan, 7],
    ),
    "spellings of packing": ("i2", [8], {"SCALE FACTOR": "0.25", "AddOffset": [1.0]}, [3]),
    "spellings of a range": ("i2", [1, 9], {"ValidRange": [0, 5]}, [1, nan]),
    "spellings that agree": ("i2", [8], {"scale_factor": 0.5, "ScaleFactor": float32(0.5)}, [4]),
    "a large CF scale": ("i2", [8], {"scale_factor": 100.0}, [800]),
    "a large scale on floats": ("f4", [8], {"Scale_Factor": 100.0}, [800]),
    "a small HDF4 scale": ("i2", [8], {"scale_factor": 0.5, "calibrated_nt": 5}, [4]),
    "a scale that does not apply": ("i2", [8], {"scale_factor": "N/A"}, [8]),
    "a neutral slope": ("i2", [8], {"Slope": [1.0, 1.0], "Intercept": 0.0}, [8]),
    "a slope that repeats the scale": ("i2", [8], {"scale_factor": 0.5, "slope": 0.5}, [4]),
    "voxel geometry": ("u1", [8], {"offset": [40, 4, 4], "scale": [2.0, 1.0]}, [8]),
    "a camera's gain": ("u2", [8], {"gain": 2.5}, [8]),
    "a camera's offset": ("u2", [8], {"offset": 100}, [8]),
    "a pixel size": ("f4", [8], {"scale": 0.65}, [8]),
    "a fitted slope": ("f8", [8], {"slope": -0.3}, [8]),
    "boolean flags": ("i2", [0, 1], {"nodata": False, "fill": True, "scale": False}, [0, 1]),
    "a gain setting": ("u2", [8], {"gain": "high"}, [8]),
}


@pytest.mark.parametrize("case", CASES)
def test_attributes_define_values(case):
    dtype, stored, attrs, expected = CASES[case]
    save_array("in.h5", np.array([stored], dtype), attrs)
    np.testing.assert_allclose(read_values("in.h5"), np.array([expected], "f8"), rtol=1e-7)


@pytest.mark.parametrize(
    "attrs",
    [
        {"scale_factor": "tenths"},
        {"scale_factor": [1.0, 2.0]},
        {"add_offset": nan},
        {"valid_range": [5, 1]},
        {"valid_range": [1]},
        {"missing_value": np.arange(17)},
        {"MissingValue": "see the user guide"},
        {"ScaleFactor": [0.5, 0.25]},
        {"SCALE_FACTOR": 100},
        {"scale_factor": 10000.0, "calibrated_nt": 5},
        {"ScaleFactor": 0.5, "scale_factor": 0.25},
        {"Offset": 3.0, "ScaleFactor": 0.5},
        {"Slope": 0.01},
        {"scale": 0.01},
        {"gain": 0.5, "offset": 0.0},
        {"gain": 0.5, "offset": -32.0},
        {"radiance_scales": [0.02, 0.03]},
        {"undetect": 0},
    ],
    ids=str,
)
def test_malformed_attribute_is_refused_by_name(attrs):
    assert next(iter(attrs)) in get_read_error(save_array("in.h5", np.ones((2, 2), "i2"), attrs))


@pytest.mark.parametrize("options", [("--dtype", "int16"), ("--dtype", "int16", "--pack", 0.5)])
def test_ordinary_attribute_stays_in_output(options):
    save_array("in.h5", np.full((2, 2), 8.0), {"scale": 0.65})
    run_halotile("filter", "in.h5", "integers.h5", "--box", 1, *options)
    np.testing.assert_array_equal(read_values("integers.h5"), 8)
    with h5py.File("out.h5") as file:
        assert file["values"].attrs["scale"] == 0.65


def test_nodata_is_compared_before_conversion():
    save_array("in.h5", np.array([[10, 4294967295, 4294967200]], "u4"))
    np.testing.assert_array_equal(
        read_values("in.h5", "--nodata", 4294967295), [[10, nan, 4294967200]]
    )


@pytest.mark.parametrize(("dtype", "nodata"), [("u1", 300), ("u1", -1), ("i4", 0.5), ("f2", 1e6)])
def test_nodata_outside_dtype_is_usage_error(dtype, nodata):
    assert "--nodata" in get_read_error(
        save_array("in.h5", np.array([[44]], dtype)), "--nodata", nodata, status=2
    )


@pytest.mark.parametrize("dtype", ["i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8", "i1", "u1"])
def test_netcdf_default_fill_is_missing_except_in_bytes(dtype):
    with netCDF4.Dataset("in.nc", "w") as file:
        file.createDimension("x", 2)
        file.createVariable("data", dtype, "x")[:] = np.ma.array([1, 2], mask=[0, 1])
    masked = netCDF4.default_fillvals[dtype] if dtype[1] == "1" else nan
    np.testing.assert_array_equal(read_values("in.nc"), [1, masked])


def test_netcdf_default_fill_is_valid_outside_netcdf():
    stored = np.array([[-32767, 5]], "i2")
    np.testing.assert_array_equal(read_values(save_array("in.h5", stored)), stored)


@pytest.mark.parametrize(
    ("dtype", "fill", "attrs", "is_missing"),
    [
        ("i2", 5, {}, True),
        ("f4", -9999.5, {}, True),
        ("i2", 5, {"missing_value": 9}, True),
        ("i2", 5, {"_FillValue": 9}, False),
        ("i2", 5, {"FillValue": 9}, False),
        ("i2", 0, {}, False),
        ("f4", 1, {}, False),
        ("u1", 255, {}, False),
    ],
)
def test_fill_property_marks_missing_values(dtype, fill, attrs, is_missing):
    save_array("in.h5", np.array([[fill, 7]], dtype), attrs, fillvalue=fill)
    np.testing.assert_array_equal(read_values("in.h5"), [[nan if is_missing else fill, 7]])


def test_gap_of_virtual_dataset_is_missing():
    save_array("part.h5", np.array([[3, 4]], "u2"))
    layout = h5py.VirtualLayout((1, 3), "u2")
    layout[:, ::2] = h5py.VirtualSource("part.h5", "data", (1, 2))
    with h5py.File("in.h5", "w") as file:
        file.create_virtual_dataset("data", layout, fillvalue=65535)
    np.testing.assert_array_equal(read_values("in.h5"), [[3, nan, 4]])


@pytest.mark.parametrize(("attrs", "expected"), [({}, [nan, 2]), ({"FillValue": 2}, [1, nan])])
def test_root_marker_applies_to_dataset_without_one(attrs, expected):
    with h5py.File(save_array("in.h5", np.array([[1, 2]], "i2"), attrs), "a") as file:
        file.attrs["Missing Value"] = 1
    np.testing.assert_array_equal(read_values("in.h5"), [expected])


PACKED = {"scale_factor": 0.5, "add_offset": 10.0, "_FillValue": int16(2), "valid_max": 12.0}


@pytest.mark.parametrize(
    ("attrs", "options", "expected"),
    [
        (PACKED, "", [10.5, nan, 11.5, 12, nan]),
        (PACKED, "--nodata 1,3 --nodata 4", [nan] * 5),
        (PACKED, "--nodata none", [10.5, 11, 11.5, 12, 12.5]),
        (PACKED, "--nodata none --nodata 1", [nan, 11, 11.5, 12, 12.5]),
        (PACKED, "--packing none", [1, nan, 3, 4, nan]),
        (PACKED, "--packing 2,-1", [1, nan, 5, 7, nan]),
        ({"Scale_Factor": 100}, "--packing 0.25", [0.25, 0.5, 0.75, 1, 1.25]),
        ({"Slope": 0.5}, "--packing none", [1, 2, 3, 4, 5]),
        ({"FillValue": "negative"}, "--nodata 5", [1, 2, 3, 4, nan]),
        ({"undetect": 1}, "--nodata none", [1, 2, 3, 4, 5]),
    ],
)
def test_options_override_attributes(attrs, options, expected):
    save_array("in.h5", np.array([[1, 2, 3, 4, 5]], "i2"), attrs)
    np.testing.assert_array_equal(read_values("in.h5", *options.split()), [expected])
    np.testing.assert_array_equal(read_values(Path("out.h5").rename("again.h5")), [expected])


def test_refusal_names_option_that_resolves_it():
    stored = np.ones((2, 2), "i2")
    assert "--packing" in get_read_error(
        save_array("in.h5", stored, {"Slope": 2.0}), "--nodata", "none"
    )
    assert "--nodata" in get_read_error(
        save_array("in.h5", stored, {"nodata": "?"}), "--packing", "none"
    )


def test_cf_convention_reads_only_exact_cf_attributes():
    attrs = {"ScaleFactor": 9.0, "Slope": 3.0, "FillValue": 1, "missing_value": 2, "add_offset": 10}
    save_array("in.h5", np.array([[1, 2, 3]], "i2"), attrs | {"flag_values": [1, 3]}, fillvalue=3)
    np.testing.assert_array_equal(read_values("in.h5", "--convention", "cf"), [[11, nan, 13]])


def test_fill_value_attribute_precedes_other_markers():
    save_array(
        "in.h5", np.ones((2, 2), "i1"), {"missing_value": 3, "_FillValue": -1, "_Unsigned": "true"}
    )
    entry = describe_datasets("in.h5")["/data"]
    assert (entry["type"], entry["fill_value"]) == ("uint8", 255)
