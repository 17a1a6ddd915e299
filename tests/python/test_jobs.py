"""The commands of docs/recipes.md, against NumPy, scipy and gdaldem."""

import re
import shlex
import shutil
import subprocess

import h5py
import netCDF4
import numpy as np
import pytest
from harness import ROOT, load_array, run_halotile, save_array
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

WGS84_RADIUS, WGS84_ECCENTRICITY_SQUARED = 6378137, 0.00669437999014


def run_recipe(heading, device="cpu"):
    section = (ROOT / "docs/recipes.md").read_text().split(f"\n## {heading}")[1]
    block = re.findall(r"```shell\n(.*?)```", section, re.S)[0]
    for line in block.replace("\\\n", " ").splitlines():
        run_halotile(*shlex.split(line)[1:], "--devices", device)


def view_windows(array, size):
    padding = [(0, 0)] * (array.ndim - 2) + [(size // 2, size // 2)] * 2
    return sliding_window_view(np.pad(array, padding, "symmetric"), (size, size), (-2, -1))


def compute_valid_medians(array, size):
    windows = np.sort(view_windows(array, size).reshape(*array.shape, -1))
    middles = np.isfinite(windows).sum(-1, keepdims=True) // 2
    return np.take_along_axis(windows, middles, -1)[..., 0]


def save_grid(path, latitudes, longitudes, units, **variables):
    with netCDF4.Dataset(path, "w") as file:
        for name, values, direction in (("lat", latitudes, "north"), ("lon", longitudes, "east")):
            file.createDimension(name, len(values))
            file.createVariable(name, "f8", name)[:] = values
            file[name].units = f"degrees_{direction}"
        for name, values in variables.items():
            variable = file.createVariable(name, "f4", ("lat", "lon"), fill_value=-9999)
            variable[:], variable.units = np.ma.masked_invalid(values), units


def load_variable(path, name):
    with netCDF4.Dataset(path) as file:
        return file[name][:].astype("f8").filled(np.nan)


def compute_metres_per_degree(latitudes):
    """Northwards and eastwards."""
    angles = np.radians(latitudes)
    factor = 1 - WGS84_ECCENTRICITY_SQUARED * np.sin(angles) ** 2
    meridional = WGS84_RADIUS * (1 - WGS84_ECCENTRICITY_SQUARED) / factor**1.5
    return np.radians(meridional), np.radians(WGS84_RADIUS / factor**0.5 * np.cos(angles))


def test_beamline(device):
    random, shape = np.random.default_rng(1), (46, 60)
    dark = random.integers(90, 110, (5, *shape), "u2")
    white = random.integers(3900, 4100, (3, *shape), "u2")
    frames = random.integers(1900, 2100, (4, *shape), "u2")
    frames[random.random(frames.shape) < 0.01] = 60000
    bad = random.random(shape) < 0.02
    with h5py.File("scan.h5", "w") as file:
        file.create_group("exchange").update(data=frames, data_dark=dark, data_white=white)
    save_array("bad_pixels.h5", bad)
    run_recipe("Beamline", device)

    ratio = np.where(bad, np.nan, (frames - dark.mean(0)) / (white.mean(0) - dark.mean(0)))
    medians = compute_valid_medians(ratio, 3)
    absorption = -np.log(np.where(abs(ratio - medians) > 0.2, medians, ratio))
    expected = np.nanmean(absorption.reshape(4, 23, 2, 30, 2), (2, 4))
    assert_allclose(load_array("absorption.h5", "exchange/data"), expected, rtol=1e-5)


def run_gdaldem(mode, heights, north_step, east_step):
    rows = "\n".join(" ".join(map(str, row)) for row in heights)
    header = f"ncols {heights.shape[1]}\nnrows {len(heights)}\nxllcorner 0\nyllcorner 0\n"
    with open("dem.asc", "w") as file:
        file.write(f"{header}dx {east_step}\ndy {north_step}\n{rows}\n")
    subprocess.run(["gdaldem", mode, "-q", "-of", "ENVI", "dem.asc", f"{mode}.raw"], check=True)
    return np.fromfile(f"{mode}.raw", "f4" if mode == "slope" else "u1").reshape(heights.shape)


@pytest.mark.skipif(not shutil.which("gdaldem"), reason="gdaldem is not installed")
def test_terrain(device):
    """The grid is so short that gdaldem's one cell size holds for every row."""
    random, step = np.random.default_rng(2), 1 / 3600
    heights = 500 + 300 * ndimage.gaussian_filter(random.normal(size=(40, 50)), 3)
    heights[10:13, 20:24] = heights[30, 7] = np.nan
    save_grid("dem.nc", 61 - step * np.arange(40), 8 + step * np.arange(50), "m", height=heights)
    run_recipe("Terrain", device)

    weights = ndimage.gaussian_filter(np.isfinite(heights) * 1.0, 2)
    means = ndimage.gaussian_filter(np.nan_to_num(heights), 2) / weights
    filled = np.where(np.isnan(heights), means, heights)
    steps = [step * metres for metres in compute_metres_per_degree(61 - 20 * step)]
    inner = np.s_[1:-1, 1:-1]
    slope, shade = load_variable("slope.nc", "height"), load_variable("shade.nc", "height")
    assert_allclose(slope[inner], run_gdaldem("slope", filled, *steps)[inner], atol=0.02)
    assert_allclose(
        1 + 254 * shade[inner], run_gdaldem("hillshade", filled, *steps)[inner], atol=0.6
    )
    assert load_array("slope.nc", "height").dtype == load_array("shade.nc", "height").dtype == "i2"


def test_ocean(device):
    random = np.random.default_rng(3)
    latitudes, longitudes = 30 + 0.05 * np.arange(110), -70 + 0.05 * np.arange(170)
    is_cloudy = ndimage.gaussian_filter(random.normal(size=(110, 170)), 3) > 0.08
    rates = {"sst_day": (-2, 1), "sst_night": (1, 3)}  # in K per degree north and east
    fields = {
        name: np.where(
            is_cloudy, np.nan, 290 + north * (latitudes[:, None] - 33) + east * (longitudes + 66)
        )
        for name, (north, east) in rates.items()
    }
    save_grid("ocean.nc", latitudes, longitudes, "K", wind=is_cloudy * 1.0, **fields)
    run_recipe("Ocean", device)

    region = np.s_[20:100, 30:150]
    north_metres, east_metres = compute_metres_per_degree(latitudes[20:100, None])
    for name, (north, east) in rates.items():
        fronts = load_variable("fronts.nc", name)
        is_valid = np.isfinite(fronts)
        expected = 1000 * np.hypot(north / north_metres, east / east_metres) * np.ones(120)
        assert_allclose(fronts[is_valid], expected[is_valid], rtol=2e-3)
        assert is_valid[~is_cloudy[region]].mean() > 0.9
        windows = view_windows(fields[name].astype("f4").astype("f8"), 5)[region][
            ~is_cloudy[region]
        ]
        variability = load_variable("variability.nc", name)[~is_cloudy[region]]
        assert_allclose(variability, np.nanstd(windows, (1, 2)), rtol=1e-4)
    assert_array_equal(load_variable("fronts.nc", "lat"), latitudes[20:100])


def filter_with_disk(filter_rows, combine, array, radius):
    """As a union of chords, since scipy's own footprints are slow at this size."""
    padded = np.pad(array, [(0, 0), (radius, radius), (0, 0)], "symmetric")
    return combine(
        [
            filter_rows(padded[:, row:][:, : array.shape[1]], 2 * int(half_width) + 1)
            for row, half_width in enumerate(
                np.sqrt(radius**2 - np.arange(-radius, radius + 1) ** 2)
            )
        ],
        axis=0,
    )


def test_microscopy(device):
    random = np.random.default_rng(4)
    stack = (random.poisson(100, (3, 120, 140)) + 3 * np.arange(140)).astype("u2")
    stack[random.random(stack.shape) < 0.005] = 4095
    save_array("cells.h5", stack)
    run_recipe("Microscopy", device)

    medians = ndimage.median_filter(stack, (1, 3, 3))
    clean = np.where(abs(stack - medians.astype(int)) > 500, medians, stack)
    eroded = filter_with_disk(ndimage.minimum_filter1d, np.min, clean, 50)
    opened = filter_with_disk(ndimage.maximum_filter1d, np.max, eroded, 50)
    assert_array_equal(load_array("projection.h5"), (clean - opened).max(0))


def test_astronomy(device):
    random = np.random.default_rng(5)
    sky = (random.normal(1000, 5, (60, 110)) + 0.2 * np.arange(110)).astype("f4")
    sky[random.random(sky.shape) < 0.003] += 100
    save_array("sky.h5", sky)
    run_recipe("Astronomy", device)

    residual = sky - np.array([np.median(row, (1, 2)) for row in view_windows(sky, 101)])
    first, second = (ndimage.uniform_filter(residual.astype("f8") ** k, 101) for k in (1, 2))
    expected = np.where(residual > 5 * np.sqrt(second - first**2), residual, 0)
    assert np.count_nonzero(expected) > 10
    assert_array_equal(load_array("sources.h5"), expected)
