"""--spacing auto and the terrain steps take cell sizes from positions, and units follow."""

import numpy as np
import pytest
from grid_files import LATITUDE, LONGITUDE, open_dataset, run_job, write_geotiff, xr
from harness import load_array, run_halotile, run_refused, save_array
from numpy.testing import assert_allclose

DERIVATIVE = ("--gaussian", 0.7, "--spacing", "auto", "--edge", "odd", "--order")


def filter_field(values, coordinates, *arguments, units="K"):
    """`coordinates` maps each dimension to its values and attributes."""
    variables = {name: (name, *coordinate) for name, coordinate in coordinates.items()}
    attrs = {"long_name": "field"} | ({"units": units} if units else {})
    xr.Dataset({"v": (tuple(coordinates), values, attrs)}, variables).to_netcdf("in.nc")
    run_job("filter", "in.nc", "out.nc", *arguments)
    run_halotile("verify", "out.nc")
    return open_dataset("out.nc").v


def measure_degrees(latitudes):
    """The metres in a degree northwards and eastwards on WGS 84."""
    geod, zeros = pytest.importorskip("pyproj").Geod(ellps="WGS84"), np.zeros_like(latitudes)
    north = geod.inv(zeros, latitudes - 5e-4, zeros, latitudes + 5e-4)[2]
    return 1e3 * north[:, None], 1e3 * geod.inv(zeros, latitudes, zeros + 1e-3, latitudes)[2][
        :, None
    ]


@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize("step", [10, -10])
def test_terrain_is_right_at_every_latitude(step, is_transposed):
    lat, lon = np.arange(-80.0, 81, 10)[:: np.sign(step)], np.arange(5.0)
    coordinates = {"lat": (lat, LATITUDE), "lon": (lon, LONGITUDE)}
    heights = 3e4 * lat[:, None] - 2e4 * lon
    north, east = measure_degrees(lat)
    dy, dx = np.broadcast_arrays(3e4 / north, -2e4 / east + 0 * lon)
    if is_transposed:
        coordinates, heights, dy, dx = dict(reversed(coordinates.items())), heights.T, dy.T, dx.T
    slope = filter_field(heights, coordinates, "--slope", units="m")
    assert_allclose(slope, np.degrees(np.arctan(np.hypot(dx, dy))), rtol=1e-6)
    assert slope.attrs["units"] == "degree"
    assert "long_name" not in slope.attrs
    aspect = filter_field(heights, coordinates, "--aspect", units="m")
    assert_allclose(aspect, np.degrees(np.arctan2(-dx, -dy)) % 360, rtol=1e-6)


def test_derivative_along_longitude_is_per_metre():
    lat, lon = np.array([0.0, 30, 45, 70]), np.array([178.0, 179, -180, -179, -178])
    coordinates = {"lat": (lat, LATITUDE), "lon": (lon, LONGITUDE)}
    values = np.tile(np.arange(5.0), (4, 1))
    for arguments in ("0,1",), (1, "--axes", "lon"):
        result = filter_field(values, coordinates, *DERIVATIVE, *arguments)
        assert_allclose(result, 0 * lon + 1 / measure_degrees(lat)[1], rtol=1e-6)
        assert result.units == "K m-1"


def test_uneven_coordinates_give_a_step_for_each_row():
    y, x = np.array([0, 1, 2.5, 4.5, 7]), np.arange(4.0)
    coordinates = {"y": (y, {"units": "km"}), "x": (x, {"units": "km"})}
    result = filter_field(np.arange(5.0)[:, None] + 0 * x, coordinates, *DERIVATIVE, "1,0")
    assert_allclose(result[:, 0], 1 / np.gradient(y))
    assert result.units == "K km-1"


def test_axes_in_different_units_take_those_of_x():
    points = np.arange(6.0)
    units = {"z": "um", "y": "nm", "x": "nm"}
    coordinates = {name: (points, {"units": unit}) for name, unit in units.items()}
    values = points[:, None, None] + np.zeros((6, 6))
    result = filter_field(values, coordinates, *DERIVATIVE, "1,0,0", units="m/s")
    assert_allclose(result, 1e-3)
    assert result.units == "(m/s) nm-1"


def test_derivative_along_time_is_per_time_unit():
    coordinates = {"time": ([0, 6, 12, 18], {"units": "hours since 2000-01-01"}), "x": ([0], {})}
    result = filter_field(np.arange(4.0)[:, None], coordinates, *DERIVATIVE, 1, "--axes", "time")
    assert_allclose(result, 1 / 6)
    assert result.units == "K hours-1"


@pytest.mark.parametrize(
    ("grid_units", "height_units", "ratio"),
    [("km", "m", 1e-3), ("km", None, 1e-3), ("m", "ft", 0.3048), ("ft", None, 1)],
)
def test_slope_converts_distances_to_the_units_of_heights(grid_units, height_units, ratio):
    points = np.arange(4.0)
    coordinates = dict.fromkeys("yx", (points, {"units": grid_units}))
    slope = filter_field(np.tile(points, (4, 1)), coordinates, "--slope", units=height_units)
    assert_allclose(slope, np.degrees(np.arctan(ratio)))


def test_geographic_geotiff_gives_metres():
    heights = np.tile(1e5 * np.arange(4.0), (3, 1))
    write_geotiff("in.tif", heights, (0, 2, 0, 75, 0, -10), "EPSG:4326")
    report = run_job("filter", "in.tif", "out.h5", "--slope")
    expected = np.degrees(np.arctan(5e4 / measure_degrees(np.array([70.0, 60, 50]))[1]))
    assert_allclose(load_array("out.h5")[:, :1], expected, rtol=1e-6)
    assert (report["cell_sizes"]["units"], report["cell_sizes"]["varies"]) == ("m", True)


def test_rotated_grid_has_a_slope_but_no_aspect():
    write_geotiff("in.tif", np.tile(5 * np.arange(4.0), (3, 1)), (0, 4, 3, 0, 3, -4))
    run_job("filter", "in.tif", "out.h5", "--slope")
    assert_allclose(load_array("out.h5"), 45)
    assert "rotated" in run_refused("filter", "in.tif", "aspect.h5", "--aspect", status=2)


def test_grid_without_positions_needs_a_stated_spacing():
    save_array("in.h5", np.tile(np.arange(4.0), (3, 1)))
    for step in ("--slope",), ("--gradient", 1, "--spacing", "auto"):
        assert "--spacing" in run_refused("filter", "in.h5", "out.h5", *step, status=2)
    run_job("filter", "in.h5", "out.h5", "--slope", "--spacing", 1)
    assert_allclose(load_array("out.h5"), 45)


def test_coordinates_that_turn_back_are_refused():
    xr.Dataset({"v": (("y", "x"), np.ones((4, 2)))}, {"y": [0, 2, 1, 3], "x": [0, 1]}).to_netcdf(
        "in.nc"
    )
    assert "not monotonic" in run_refused("filter", "in.nc", "out.nc", "--slope", status=2)


@pytest.mark.parametrize(
    ("arguments", "units"),
    [
        (("--std", 3), "K"),
        (("--laplacian", 1, "--spacing", "auto"), "K m-2"),
        (("--gradient", 1, "--spacing", 5), None),
        (("--sobel", "x", "--spacing", "auto"), None),
        (("--hillshade",), "1"),
        (("--reduce", "count"), "1"),
        (("--expr", "x * x"), None),
        (("--expr", "x - median(x, 3)"), "K"),
        (("--expr", "x * x", "--units", "K2"), "K2"),
    ],
)
def test_units_follow_or_are_dropped(arguments, units):
    coordinates = dict.fromkeys("yx", (np.arange(9.0), {"units": "m"}))
    assert filter_field(np.ones((9, 9)), coordinates, *arguments).attrs.get("units") == units
