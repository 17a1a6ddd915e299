"""Small georeferenced files, as xarray and GDAL write them."""

import json

import numpy as np
import pytest
from harness import run_halotile

xr = pytest.importorskip("xarray")

LATITUDE, LONGITUDE = {"units": "degrees_north"}, {"units": "degrees_east"}


def run_job(*arguments):
    """Returns the report."""
    return json.loads(run_halotile(*arguments, "--force", "--no-sync", "--json").stdout)


def open_dataset(path, **options):
    return xr.load_dataset(path, decode_times=False, **options)


def create_ocean(shape=(4, 7, 11)):
    """Two fields, with bounds, areas, a scalar coordinate and labels of the times."""
    rng = np.random.default_rng(1)
    time, lat, lon = np.arange(shape[0]), 60 - 0.5 * np.arange(shape[1]), 10.0 + np.arange(shape[2])
    dims = ("time", "lat", "lon")
    attrs = {"units": "K", "cell_methods": "time: point", "cell_measures": "area: area"}
    return xr.Dataset(
        {
            "sst": (dims, rng.random(shape, "f4"), attrs | {"long_name": "temperature"}),
            "salt": (dims, rng.random(shape), {"units": "g/kg"}),
            "lat_bounds": (("lat", "side"), np.stack([lat + 0.25, lat - 0.25], 1)),
            "area": (dims[1:], rng.random(shape[1:])),
        },
        {
            "time": ("time", time.astype("i4"), {"units": "days since 2000-01-01"}),
            "lat": ("lat", lat, LATITUDE | {"bounds": "lat_bounds", "actual_range": [57, 60]}),
            "lon": ("lon", lon.astype("f4"), LONGITUDE),
            "depth": ((), 5.0, {"units": "m"}),
            "label": ("time", [f"day {day}" for day in time]),
        },
        {"title": "Océan", "geospatial_lat_min": 57.0},
    )


def write_geotiff(path, values, transform, crs="EPSG:32633", **profile):
    """`transform` is in GDAL's order."""
    rasterio = pytest.importorskip("rasterio")
    height, width = values.shape
    affine = rasterio.Affine.from_gdal(*transform)
    with rasterio.open(
        path, "w", "GTiff", width, height, 1, crs, affine, values.dtype, **profile
    ) as file:
        file.write(values, 1)
    return path


def read_georeferencing(path):
    """The geotransform and the EPSG code, as GDAL reads them."""
    with pytest.importorskip("rasterio").open(path) as file:
        return file.transform.to_gdal(), file.crs and file.crs.to_epsg()
