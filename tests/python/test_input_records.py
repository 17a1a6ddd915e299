"""The files of --input are recorded, checked and protected as the main input is."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from grid_files import LATITUDE, LONGITUDE, run_job, write_geotiff
from harness import load_array, run_halotile, run_refused, save_array
from numpy.testing import assert_array_equal
from products import write_netcdf

SUBTRACT = ("--expr", "x - dark")


@pytest.fixture(autouse=True)
def inputs(enter_temporary_directory):
    save_array("in.h5", np.full((2, 3, 4), 10, "i2"))
    save_array("dark.h5", np.int16([1, 2, 3, -1]), {"scale_factor": 2.0, "_FillValue": -1})


def test_reading_options_apply_only_to_the_main_input():
    options = ("--packing", 10, "--nodata", 2, "--axes", "0,1")
    run_job("filter", "in.h5", "out.h5", "--input", "dark=dark.h5", *SUBTRACT, *options)
    assert_array_equal(load_array("out.h5")[0, 0], [98, 96, 94, np.nan])
    run_halotile("verify", "out.h5", "--verify", "all")


def test_recipe_has_relative_paths_and_detects_a_change():
    run_job("filter", "in.h5", "out.h5", "--input", f"dark={Path.cwd()}/dark.h5", *SUBTRACT)
    with h5py.File("out.h5") as file:
        recipe, history = file["data"].attrs["halotile_recipe"], file.attrs["history"]
    assert str(Path.cwd()) not in recipe + history
    assert "--input dark=dark.h5:/data" in history
    assert [entry.get("name") for entry in json.loads(recipe)["inputs"]] == [None, "dark"]
    save_array("dark.h5", np.int16([4, 3, 2, 1]))
    assert "dark.h5 has changed" in run_refused("verify", "out.h5", status=1)


def test_named_input_is_never_replaced():
    arguments = ("filter", "in.h5", "dark.h5", "--input", "dark=dark.h5", *SUBTRACT, "--force")
    assert "never replaced" in run_refused(*arguments, status=2)
    assert load_array("dark.h5").shape == (4,)


def test_shards_with_swapped_names_do_not_join():
    save_array("flat.h5", np.int16([1, 2, 3, 4]))
    for index, (first, second) in enumerate(["ab", "ba"]):
        named = ("--input", f"{first}=dark.h5", "--input", f"{second}=flat.h5")
        run_job("filter", "in.h5", "out.h5", *named, "--expr", "x * a - b", "--shard", f"{index}/2")
    run_refused("join", "out.h5", status=1)


def test_reversed_coordinate_is_refused():
    lon = ([1, 2], LONGITUDE)
    write_netcdf("a.nc", {"time": ([0, 1], {}), "lat": ([1, 2, 3], LATITUDE), "lon": lon})
    write_netcdf("b.nc", {"lat": ([3, 2, 1], LATITUDE), "lon": lon})
    arguments = ("filter", "a.nc", "out.nc", "--input", "dark=b.nc", *SUBTRACT)
    assert "the coordinate /lat" in run_refused(*arguments, status=1)
    run_job(*arguments, "--ignore-grid")


@pytest.mark.parametrize(
    ("west", "crs", "cause"), [(30, "EPSG:32633", "geotransforms"), (0, "EPSG:32634", "CRS")]
)
def test_other_georeferencing_is_refused(west, crs, cause):
    ones = np.ones((3, 4), "f4")
    write_geotiff("a.tif", ones, (0, 30, 0, 90, 0, -30))
    write_geotiff("b.tif", ones, (west, 30, 0, 90, 0, -30), crs)
    arguments = ("filter", "a.tif", "out.h5", "--input", "dark=b.tif", *SUBTRACT)
    assert cause in run_refused(*arguments, status=1)
    assert cause in run_refused("sum", "a.tif", "b.tif", "out.h5", status=1)
    run_job("convert", "a.tif", "a.nc")
    run_job("sum", "a.tif", "a.nc", "out.h5")
