"""`sum` combines only inputs that lie on one grid and have one unit."""

import netCDF4
import numpy as np
import pytest
from harness import load_array, run_halotile, run_refused, save_array
from products import (
    EOS_GRID,
    EOS_SWATH,
    write_bag,
    write_hdf_eos,
    write_knmi,
    write_neon,
    write_netcdf,
    write_odim,
    write_tree,
)

ONES = np.ones((4, 4), "f4")
POINTS = np.linspace(10.1, 10.4, 4)
LATITUDE, LONGITUDE = {"units": "degrees_north"}, {"units": "degrees_east"}
GRID = {"lat": (POINTS, LATITUDE), "lon": (POINTS, LONGITUDE)}
DAYS = {"units": "days since 2001-01-01"}


def assert_summed(*arguments):
    run_halotile("sum", *arguments[:2], "out.h5:/sum", "--force", *arguments[2:])
    np.testing.assert_array_equal(load_array("out.h5", "sum"), 2)


def assert_difference(first, second, cause):
    assert cause in run_refused("sum", first, second, "refused.h5", status=1)
    assert_summed(first, second, "--ignore-grid")


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (GRID | {"lat": (POINTS[::-1], LATITUDE)}, "/lat"),
        (GRID | {"lon": (POINTS + np.array([0, 0, 0, 0.001]), LONGITUDE)}, "/lon: its element 3"),
        (GRID | {"lon": (POINTS, {"units": "km", "axis": "X"})}, "units of the coordinate /lon"),
        ({"lon": GRID["lon"], "lat": GRID["lat"]}, "order"),
        ({"x": GRID["lon"], "y": GRID["lat"]}, "order"),
    ],
)
def test_different_coordinates_are_refused(other, cause):
    assert_difference(write_netcdf("a.nc", GRID), write_netcdf("b.nc", other), cause)


@pytest.mark.parametrize(
    "other",
    [
        GRID | {"lat": (POINTS.astype("f4"), {"units": "degree_N"})},
        GRID | {"lat": (POINTS.astype("f4").astype("f8"), LATITUDE)},
        GRID | {"lat": (np.int16([101, 102, 103, 104]), LATITUDE | {"scale_factor": 0.1})},
        {"latitude": GRID["lat"], "longitude": GRID["lon"]},
    ],
    ids=["float32", "rounded", "packed", "renamed"],
)
def test_equal_coordinates_are_accepted(other):
    assert_summed(write_netcdf("a.nc", GRID), write_netcdf("b.nc", other))


def test_array_without_coordinates_is_accepted():
    assert_summed(write_netcdf("a.nc", GRID, {"units": "K"}), save_array("b.h5", ONES))


def test_only_single_time_may_differ():
    def write_pair(first_times, second_times):
        return [
            write_netcdf(name, {"time": (times, DAYS)} | GRID)
            for name, times in (("a.nc", first_times), ("b.nc", second_times))
        ]

    assert_summed(*write_pair([0.0], [31.0]))
    assert_difference(*write_pair([0.0, 1.0], [1.0, 2.0]), "/time")


def test_text_coordinate_is_compared():
    first = write_netcdf("a.nc", GRID | {"band": (["red", "blue"], {})})
    second = write_netcdf("b.nc", GRID | {"band": (["blue", "red"], {})})
    assert_difference(first, second, "band")


@pytest.mark.parametrize(
    ("first", "second", "are_equal"),
    [
        ("K", "degC", False),
        ("mPa", "MPa", False),
        ("m", "km", False),
        ("K", "kelvin", True),
        ("m s**-1", "m/s", True),
        ("degree_Celsius", "degC ", True),
    ],
)
def test_units_are_compared(first, second, are_equal):
    inputs = (
        save_array("a.h5", ONES, {"units": first}),
        save_array("b.h5", ONES, {"Units": np.bytes_(second)}),
    )
    if are_equal:
        assert_summed(*inputs)
    else:
        assert_difference(*inputs, "units")


def write_swath(path, shift):
    """The 2-D latitudes fill several tiles, and only the last one is shifted."""
    write_netcdf(path, {"y": (np.arange(200), {}), "x": (np.arange(300), {})}, {"coordinates": "p"})
    with netCDF4.Dataset(path, "a") as file:
        latitude = file.createVariable("p", "f4", ("y", "x"), "zlib", chunksizes=(64, 64))
        latitude.setncatts(LATITUDE)
        latitude[1:] = 45
        latitude[-1, -1] += shift
    return path


def write_projected(path, shift):
    with netCDF4.Dataset(write_netcdf(path, GRID, {"grid_mapping": "crs"}), "a") as file:
        attrs = {"longitude_of_central_meridian": 9.0 + shift, "crs_wkt": path}
        file.createVariable("crs", "i4").setncatts(attrs)
    return path


def write_scan(path, shift):
    where = {
        "where": {"lat": 50.0},
        "dataset2/where": {"elangle": 0.5 + shift, "a1gate": len(path)},
    }
    return write_odim(path, ONES, {"quantity": "DBZH" if path == "a.h5" else "TH"}, where)


def write_nxdata(path, shift):
    datasets = {"scan/counts": ONES, "scan/theta": POINTS + shift}
    attrs = {"NX_class": "NXdata", "signal": "counts", "axes": [".", "theta"]}
    return write_tree(path, datasets, {"scan": attrs})


# For each part of the georeferencing, a function that writes it with a shift.
WRITERS = {
    "/p: its element 59999": write_swath,
    "longitude_of_central_meridian": write_projected,
    "elangle": write_scan,
    "quantity": lambda path, shift: write_odim(path, ONES, {"quantity": ["DBZH", "VRADH"][shift]}),
    "geo_row_offset": lambda path, shift: write_knmi(
        path, ONES, {}, attributes={"geographic": {"geo_row_offset": [3650.0 + shift]}}
    ),
    "cornerPoints": lambda path, shift: write_bag(path, ONES, f"{shift},0 30,20", date=path),
    "Map_Info": lambda path, shift: write_neon(path, ONES, {}, f"UTM, {368000 + shift}"),
    "UpperLeftPointMtrs": lambda path, shift: write_hdf_eos(path, EOS_GRID, ONES, left=shift),
    "Latitude": lambda path, shift: write_hdf_eos(path, EOS_SWATH, ONES, latitude=shift),
    "theta": write_nxdata,
}


@pytest.mark.parametrize("cause", WRITERS)
def test_georeferencing_is_compared(cause):
    write = WRITERS[cause]
    assert_summed(write("a.h5", 0), write("same.h5", 0))
    assert_difference(write("a.h5", 0), write("shifted.h5", 1), cause)
