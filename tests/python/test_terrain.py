"""Slope, aspect and hillshade, and derivatives with cell sizes from coordinates."""

import h5py
import numpy as np
import pytest
from harness import filter_values, load_array, run_halotile, run_refused, save_array
from scipy import ndimage

STEPS = ("slope", "aspect", "hillshade")


def generate_heights(shape=(31, 43)):
    noise = np.random.default_rng(0).normal(size=shape)
    return (2000 + 400 * ndimage.gaussian_filter(noise, 2)).astype("float32")


def compute_terrain(name, heights, north_step, east_step, light=(315, 45)):
    padded = np.pad(heights.astype(float), 1, "reflect", reflect_type="odd")
    north, east = (
        ndimage.sobel(padded, axis)[1:-1, 1:-1] / (8 * step)
        for axis, step in enumerate((north_step, east_step))
    )
    if name == "slope":
        return np.degrees(np.arctan(np.hypot(east, north)))
    if name == "aspect":
        return np.degrees(np.arctan2(-east, -north)) % 360
    azimuth, altitude = np.radians(light)
    towards_light = east * np.sin(azimuth) + north * np.cos(azimuth)
    return np.maximum(
        0, (np.sin(altitude) - np.cos(altitude) * towards_light) / np.sqrt(1 + east**2 + north**2)
    )


def assert_terrain_close(name, actual, expected, tolerance=1e-3):
    difference = (actual - expected + 180) % 360 - 180
    assert abs(difference).max() <= tolerance * {"slope": 10, "aspect": 100, "hillshade": 0.2}[name]


def save_grid(values, **coordinates):
    """Each coordinate is (values, units), in the order of the axes."""
    with h5py.File("in.h5", "w") as file:
        data = file.create_dataset("data", data=values)
        for axis, (name, (positions, units)) in enumerate(coordinates.items()):
            file[name] = positions
            file[name].attrs["units"] = units
            file[name].make_scale(name)
            data.dims[axis].attach_scale(file[name])


def filter_grid(*arguments):
    run_halotile(
        "filter", "in.h5:/data", "out.h5", "--force", "--no-sync", "--verify", "all", *arguments
    )
    return load_array("out.h5")


def compute_degree_lengths(latitudes):
    """Metres per degree of latitude and of longitude on the WGS 84 ellipsoid, as columns."""
    radius, eccentricity_squared = 6378137, 0.00669437999014
    angles = np.radians(latitudes)[:, None]
    factor = 1 - eccentricity_squared * np.sin(angles) ** 2
    return np.radians(radius * (1 - eccentricity_squared) / factor**1.5), np.radians(
        radius * np.cos(angles) / factor**0.5
    )


@pytest.mark.parametrize(
    ("spacing", "steps"),
    [("30", (-30, 30)), ("20,30", (-20, 30)), ("-20,30", (-20, 30)), ("+20,-30", (20, -30))],
)
@pytest.mark.parametrize("name", STEPS)
def test_terrain_with_given_spacing(name, spacing, steps):
    heights = generate_heights()
    actual = filter_values(heights, f"--{name}", f"--spacing={spacing}", "--verify", "all")
    assert_terrain_close(name, actual, compute_terrain(name, heights, *steps))


@pytest.mark.parametrize("order", ["north first", "south first", "transposed"])
@pytest.mark.parametrize("name", STEPS)
def test_terrain_on_a_geographic_grid(name, order):
    """The cells' width changes by a factor of 4 from the first row to the last."""
    step = 2 if order == "south first" else -2
    latitudes = 45 + step * (np.arange(31) - 15.0)
    heights = generate_heights() * 5000
    latitude, longitude = (latitudes, "degrees_north"), (3.0 * np.arange(43), "degrees_east")
    if order == "transposed":
        save_grid(heights.T, lon=longitude, lat=latitude)
    else:
        save_grid(heights, lat=latitude, lon=longitude)
    actual = filter_grid(f"--{name}")
    north, east = compute_degree_lengths(latitudes)
    expected = compute_terrain(name, heights, step * north, 3 * east)
    assert_terrain_close(name, actual.T if order == "transposed" else actual, expected, 1e-2)
    run_halotile("verify", "out.h5")


def test_unsigned_spacing_takes_north_from_the_coordinates():
    heights = generate_heights()
    save_grid(heights, y=(np.arange(31.0), "m"), x=(np.arange(43.0), "m"))
    actual = filter_grid("--hillshade", "--spacing", 30, "--light", "100,20")
    assert_terrain_close(
        "hillshade", actual, compute_terrain("hillshade", heights, 30, 30, (100, 20))
    )


def test_plane_has_one_slope_and_aspect_up_to_the_edges():
    rows, cols = np.indices((6, 7), "int16")
    for heights, aspect in ((rows, 0), (-cols, 90), (-rows, 180), (cols, 270)):
        np.testing.assert_allclose(
            filter_values(heights * 30, "--aspect", "--spacing", 30), aspect, atol=1e-4
        )
    np.testing.assert_allclose(filter_values(rows * 30, "--slope", "--spacing", 30), 45, rtol=1e-6)
    flat = np.full((4, 5), 1234.567, "float32")
    assert np.isnan(filter_values(flat, "--aspect", "--spacing", 0.3, "--verify", "all")).all()
    assert not filter_values(flat, "--slope", "--spacing", 0.3).any()


def test_missing_height_makes_its_neighbours_missing():
    heights = generate_heights()
    heights[10, 10] = heights[0, 20] = np.nan
    actual = filter_values(heights, "--slope", "--spacing", 30, "--verify", "all")
    np.testing.assert_array_equal(np.isnan(actual), ndimage.maximum_filter(np.isnan(heights), 3))


@pytest.mark.parametrize("step", [("--slope",), ("--gradient", 1, "--spacing", "auto")])
def test_grid_without_cell_sizes_is_rejected(step):
    save_array("in.h5", generate_heights())
    assert "--spacing" in run_refused("filter", "in.h5", "out.h5", *step, status=2)


def test_derivatives_take_cell_sizes_row_by_row():
    latitudes, longitudes = np.linspace(70, 30, 41), np.arange(50.0)
    values = np.tile(longitudes**2, (41, 1))
    save_grid(values, lat=(latitudes, "degrees_north"), lon=(longitudes, "degrees_east"))
    _, east = compute_degree_lengths(latitudes)
    steps = {
        ("--gradient", 1): 2 * longitudes / east,
        ("--gaussian", 1, "--order", "0,1"): 2 * longitudes / east,
        ("--sobel", "x"): 16 * longitudes / east,
        ("--laplacian", 1): 2 / east**2 + 0 * longitudes,
    }
    for step, expected in steps.items():
        actual = filter_grid(*step, "--spacing", "auto")
        np.testing.assert_allclose(actual[:, 4:-4], expected[:, 4:-4], rtol=5e-3, err_msg=str(step))


def test_gradient_of_a_cloudy_binned_grid_is_in_metres():
    latitudes, longitudes = np.linspace(70, 30.5, 80), np.arange(100) / 2
    values = np.tile(longitudes, (80, 1))
    values[np.kron(np.random.default_rng(1).random((40, 50)) < 0.1, np.ones((2, 2), bool))] = np.nan
    save_grid(values, lat=(latitudes, "degrees_north"), lon=(longitudes, "degrees_east"))
    actual = filter_grid(
        "--bin",
        2,
        "--gradient",
        1.5,
        "--spacing",
        "auto",
        "--edge",
        "constant=nan",
        "--region",
        "20:60,20:80",
    )
    _, east = compute_degree_lengths(latitudes.reshape(-1, 2).mean(1))
    np.testing.assert_allclose(actual, (0 * values[::2, ::2] + 1 / east)[10:30, 10:40], rtol=5e-3)
