"""Repeated options, options that would have no effect, and the options that state an encoding."""

import json

import h5py
import numpy as np
import pytest
from harness import filter_values, load_array, run_halotile, run_refused, save_array
from numpy.testing import assert_allclose, assert_array_equal

RAMP = np.arange(36, dtype="int16").reshape(6, 6)
FILTER = "filter in.h5 out.h5"
GENERATE = "out.h5 --shape 4x4"


@pytest.fixture(autouse=True)
def _save_input(tmp_path):
    save_array(tmp_path / "in.h5", RAMP)


def load_attributes(path="out.h5"):
    with h5py.File(path) as file:
        return dict(file["data"].attrs)


@pytest.mark.parametrize(
    ("options", "expected_missing"),
    [
        ("--nodata 3 --nodata 20", [3, 7, 20]),
        ("--nodata 3,20,3 --nodata 1", [1, 3, 7, 20]),
        ("--nodata none", []),
        ("--nodata 5 --nodata none", [5]),
        ("--nodata NONE,5", [5]),
    ],
)
def test_nodata_values_accumulate(options, expected_missing):
    result = filter_values(RAMP, "--box", 1, *options.split(), attrs={"_FillValue": np.int16(7)})
    assert RAMP[np.isnan(result)].tolist() == expected_missing
    run_halotile("verify", "out.h5", "--verify", "all")


def test_fill_value_is_first_nodata_that_fits():
    result = filter_values(RAMP - 1, "--max", 1, "--nodata", "-1,20", "--dtype", "uint8")
    assert load_attributes()["_FillValue"] == result[0, 0] == 20


@pytest.mark.parametrize(
    ("command", "option", "first", "second"),
    [
        (f"{FILTER} --box 3", "--edge", "wrap", "zero"),
        (f"{FILTER} --box 3", "--axes", "0,1", "1,0"),
        (f"{FILTER} --box 3", "--dtype", "float32", "float64"),
        (f"{FILTER} --box 3", "--packing", "2", "none"),
        (f"{FILTER} --box 3", "--compress", "gzip", "gzip:9"),
        (f"{FILTER} --box 3", "--shard", "0/2", "1/2"),
        (f"{FILTER} --box 3", "--report", "a.json", "b.json"),
        (f"{FILTER} --max 3", "--fill-value", "1", "2"),
        (f"{FILTER} --gradient 1", "--spacing", "2", "2,-2"),
        ("sum in.h5 in.h5 out.h5", "--weights", "1,2", "2,1"),
        (f"generate random {GENERATE}", "--seed", "1", "2"),
        ("preview in.h5 out.png", "--colors", "gray", "heat"),
    ],
)
def test_conflicting_repeat_is_refused(command, option, first, second):
    message = run_refused(*command.split(), option, first, option, second, status=2)
    assert f"{option} is given twice" in message


@pytest.mark.parametrize(
    "command",
    [
        f"{FILTER} --box 3 --edge wrap --edge WRAP,wrap --force --force",
        f"{FILTER} --gradient 1 --spacing 2 --spacing 2.0,2 --axes 0,1 --axes 0.0,1",
        f"{FILTER} --max 3 --fill-value 100 --fill-value 1e2 --compress gzip --compress gzip:4",
        "sum in.h5 in.h5 out.h5 --weights 1,0.5 --weights 1,1/2",
    ],
)
def test_repeat_of_equal_value_is_accepted(command):
    run_halotile(*command.split())
    run_halotile("verify", "out.h5")


def test_resource_option_keeps_last_value():
    options = "--band-rows 1 --band-rows 3 --devices cuda:63 --devices cpu --verify 0 --verify 2"
    report = json.loads(run_halotile(*f"{FILTER} --box 3 {options} --json".split()).stdout)
    assert (report["plan"]["band_rows"], report["verified"]["regions"]) == (3, 2)


@pytest.mark.parametrize(
    "command",
    [
        f"{FILTER} --box 3 --truncate 3",
        f"{FILTER} --gaussian 1 --radius 2 --truncate 3",
        f"{FILTER} --median 3 --radius 2",
        f"{FILTER} --gradient 1 --order 1",
        f"{FILTER} --highpass 1 --order 1",
        f"{FILTER} --gaussian 1 --spacing 30",
        f"{FILTER} --gaussian 1 --derivative-taps scipy",
        f"{FILTER} --sobel x --derivative-taps scipy",
        f"{FILTER} --gaussian 1 --correlate",
        f"{FILTER} --box 3 --fill-value 5",
        f"{FILTER} --max 3 --dtype float32 --fill-value 5",
        f"{FILTER} --box 3 --pack 0.1",
        f"{FILTER} --box 3 --ignore-grid",
        f"{FILTER} --box 3 --dry-run --trace trace.json",
        "sum in.h5 in.h5 out.h5 --fill-value 5",
        f"generate julia {GENERATE} --seed 1",
        f"generate random {GENERATE} --c 1,1",
        "preview in.h5 out.png --verify all",
        "join out.h5 --verify 5",
        "verify in.h5 --verify 0",
        "verify in.h5 --devices cpu",
        "info --nodata 1",
    ],
)
def test_option_without_effect_is_refused(command):
    last_option = [word for word in command.split() if word.startswith("--")][-1]
    assert last_option in run_refused(*command.split(), status=2)


def test_order_along_absent_axis_is_refused():
    arguments = "filter", save_array("vector.h5", RAMP[0]), "out.h5", "--gaussian", 1, "--order"
    assert "--order" in run_refused(*arguments, "1,0", status=2)
    run_halotile(*arguments, 1)


def test_default_value_needs_no_step():
    defaults = "--truncate 4.0 --spacing 1,1 --order 0 --derivative-taps exact --fill-value nan"
    assert_array_equal(
        filter_values(RAMP, "--box", 3, *defaults.split()), filter_values(RAMP, "--box", 3)
    )


@pytest.mark.parametrize(("step", "gain"), [("--gaussian 0 --order 1,0", 1), ("--sobel y", 8)])
def test_negative_spacing_reverses_derivative(step, gain):
    result = filter_values(RAMP, *step.split(), "--spacing", "-0.5,1")
    assert_allclose(result[1:-1], -12 * gain)


@pytest.mark.parametrize(
    ("packing", "expected"), [("auto", RAMP * 0.5 + 1), ("none", RAMP), ("-2,10", 10 - 2 * RAMP)]
)
def test_packing_option_replaces_attributes(packing, expected):
    attributes = {"scale_factor": 0.5, "add_offset": 1.0, "units": "K"}
    assert_array_equal(
        filter_values(RAMP, "--box", 1, "--packing", packing, attrs=attributes), expected
    )
    assert ("units" in load_attributes()) == (packing != "none")
    run_halotile("verify", "out.h5", "--verify", "all")


@pytest.mark.parametrize(
    ("options", "scale", "offset"),
    [("", 0.5, 1), ("--pack 0.25,-3", 0.25, -3), ("--pack 1", 1, 0)],
)
def test_integer_output_is_packed(options, scale, offset):
    arguments = "--box", 1, "--dtype", "int16", *options.split()
    stored = filter_values(2 * RAMP, *arguments, attrs={"scale_factor": 0.5, "add_offset": 1.0})
    attributes = load_attributes()
    assert (attributes.get("scale_factor", 1), attributes.get("add_offset", 0)) == (scale, offset)
    assert_array_equal(stored * scale + offset, RAMP + 1)
    run_halotile("verify", "out.h5", "--verify", "all")


def test_convention_cf_ignores_other_spellings():
    attributes = {"MissingValue": np.int16(3)}
    assert np.isnan(filter_values(RAMP, "--box", 1, attrs=attributes)).sum() == 1
    assert_array_equal(
        filter_values(RAMP, "--box", 1, "--convention", "cf", attrs=attributes), RAMP
    )


def test_axes_by_dimension_name():
    stack = np.random.default_rng(0).random((5, 6, 7))
    with h5py.File("named.nc", "w") as file:
        data = file.create_dataset("data", data=stack)
        for axis, name in enumerate(["depth", "row", "station"]):
            file[name] = np.arange(stack.shape[axis])
            file[name].make_scale(name)
            data.dims[axis].attach_scale(file[name])
    run_halotile("filter", "named.nc", "named.h5", "--box", "3,5", "--axes", "depth,-1")
    assert_array_equal(
        load_array("named.h5"), filter_values(stack, "--box", "3,5", "--axes", "0,2")
    )
    run_halotile("verify", "named.h5", "--verify", "all")


@pytest.mark.parametrize(("dtype", "expected_fill"), [("int16", -32768), ("uint8", 255)])
def test_packed_output_has_fill_if_input_marker_does_not_fit(dtype, expected_fill):
    save_array("in.h5", np.array([[1, 1e6], [2, 3]], "float32"), {"_FillValue": np.float32(1e6)})
    run_halotile("filter", "in.h5", "out.h5", "--max", 1, "--dtype", dtype, "--pack", 0.5)
    assert load_array("out.h5").tolist() == [[2, expected_fill], [4, 6]]
    assert load_attributes()["_FillValue"] == expected_fill
    run_halotile("verify", "out.h5", "--verify", "all")
