"""Classes, angles, grids and units, and what an output still says about its quantity."""

import netCDF4
import numpy as np
import pytest
from harness import load_array, run_halotile, run_refused
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

CLASSES = np.random.default_rng(0).choice(np.uint8([10, 40, 80]), (6, 8))
FLAGS = {"flag_values": np.uint8([10, 40, 80]), "flag_meanings": "forest crop water"}
DIRECTION = {"standard_name": "sea_water_to_direction", "units": "degree"}
TEMPERATURE = {"standard_name": "air_temperature", "units": "K"}
LATITUDES = np.linspace(40, 45, 6)


def save_netcdf(path, values, attributes=(), latitudes=LATITUDES):
    with netCDF4.Dataset(path, "w") as file:
        file.createDimension("lat", 6)
        file.createDimension("lon", 8)
        if latitudes is not None:
            file.createVariable("lat", "f8", ["lat"])[:] = latitudes
        variable = file.createVariable("data", values.dtype, ["lat", "lon"])
        variable[:] = values
        variable.setncatts(dict(attributes))
    return path


def load_attributes(path="out.nc"):
    with netCDF4.Dataset(path) as file:
        return file["data"].__dict__


@pytest.mark.parametrize(
    "steps", ["--box 3", "--median 3 --gaussian 1", "--taps 1,1", "--sobel x", "--sharpen 1,1"]
)
def test_weighted_step_on_classes_is_refused(steps):
    save_netcdf("in.nc", CLASSES, FLAGS)
    message = run_refused("filter", "in.nc", "out.nc", *steps.split(), status=2)
    assert "flag_values" in message and "--packing none" in message


def test_packing_none_averages_classes():
    run_halotile(
        "filter", save_netcdf("in.nc", CLASSES, FLAGS), "out.nc", "--box", 3, "--packing", "none"
    )
    assert_allclose(
        load_array("out.nc"), ndimage.uniform_filter(CLASSES.astype(float), 3), rtol=1e-5
    )
    assert "flag_values" not in load_attributes()
    run_halotile("verify", "out.nc")


def test_rank_filter_keeps_classes():
    run_halotile(
        "filter", save_netcdf("in.nc", CLASSES, FLAGS), "out.nc", "--median", 3, "--max", 3
    )
    assert_array_equal(
        load_array("out.nc"), ndimage.maximum_filter(ndimage.median_filter(CLASSES, 3), 3)
    )
    assert load_attributes()["flag_meanings"] == FLAGS["flag_meanings"]


@pytest.mark.parametrize("step", ["--box 3", "--median 3", "--min 1,3", "--gradient 1"])
def test_step_on_angles_is_refused_unless_overridden(step):
    arguments = "filter", save_netcdf("in.nc", CLASSES.astype("f4"), DIRECTION), "out.nc"
    message = run_refused(*arguments, *step.split(), status=2)
    assert "sea_water_to_direction" in message and "--convention cf" in message
    run_halotile(*arguments, *step.split(), "--convention", "cf")


@pytest.mark.parametrize("attributes", [FLAGS, DIRECTION], ids=["classes", "angles"])
def test_window_of_one_element_copies_any_quantity(attributes):
    run_halotile("filter", save_netcdf("in.nc", CLASSES, attributes), "out.nc", "--box", 1)
    assert_array_equal(load_array("out.nc"), CLASSES)


@pytest.mark.parametrize(
    ("attributes", "latitudes", "cause"),
    [
        (TEMPERATURE, LATITUDES[::-1], "lat"),
        (TEMPERATURE, LATITUDES + 0.5, "lat"),
        ({"units": "degC"}, LATITUDES, "units"),
    ],
)
@pytest.mark.parametrize("leading_inputs", [[], ["bare.nc"]])
def test_sum_of_other_grid_is_refused(attributes, latitudes, cause, leading_inputs):
    values = CLASSES.astype("f4")
    save_netcdf("bare.nc", values, latitudes=None)
    inputs = [
        *leading_inputs,
        save_netcdf("a.nc", values, TEMPERATURE),
        save_netcdf("b.nc", values, attributes, latitudes),
    ]
    assert cause in run_refused("sum", *inputs, "out.nc", status=1)
    run_halotile("sum", *inputs, "out.nc", "--ignore-grid")
    assert_array_equal(load_array("out.nc"), len(inputs) * values)
    run_halotile("verify", "out.nc")


@pytest.mark.parametrize(("attributes", "cause"), [(FLAGS, "classes"), (DIRECTION, "angles")])
def test_sum_of_classes_or_angles_is_refused(attributes, cause):
    inputs = save_netcdf("a.nc", CLASSES), save_netcdf("b.nc", CLASSES, attributes)
    assert f"b.nc:/data holds {cause}" in run_refused("sum", *inputs, "out.nc", status=2)


@pytest.mark.parametrize(
    ("arguments", "expected_names"),
    [
        ("filter in.nc out.nc --gaussian 1 --sharpen 1,1 --median 3", {"units", "standard_name"}),
        ("filter in.nc out.nc --taps 0.333,0.333,0.333", {"units", "standard_name"}),
        ("filter in.nc out.nc --taps-x 1,-2,1", {"units"}),
        ("filter in.nc out.nc --highpass 1", {"units"}),
        ("filter in.nc out.nc --gaussian 1 --order 0,1", set()),
        ("sum in.nc in.nc out.nc --weights 0.5,0.5", {"units", "standard_name"}),
        ("sum in.nc in.nc out.nc --weights 1,-1", {"units"}),
    ],
)
def test_output_describes_only_its_own_quantity(arguments, expected_names):
    save_netcdf("in.nc", CLASSES.astype("f4"), TEMPERATURE)
    run_halotile(*arguments.split())
    assert load_attributes().keys() & TEMPERATURE.keys() == expected_names


@pytest.mark.parametrize(("dtype", "default_fill"), [("uint16", 65535), ("int16", -32767)])
def test_result_equal_to_default_fill_is_not_masked(dtype, default_fill):
    save_netcdf("in.nc", np.full((6, 8), default_fill, "f4"))
    run_halotile("filter", "in.nc", "out.nc", "--max", 3, "--dtype", dtype)
    with netCDF4.Dataset("out.nc") as file:
        result = file["data"][:]
    assert np.ma.count_masked(result) == 0
    assert_allclose(result, default_fill, rtol=0, atol=1)
    run_halotile("verify", "out.nc", "--verify", "all")
