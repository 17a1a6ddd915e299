"""TIFF files for tests, written and read by rasterio (GDAL) and tifffile."""

import json
import warnings

import numpy as np
import pytest
from harness import run_halotile

rasterio = pytest.importorskip("rasterio")
tifffile = pytest.importorskip("tifffile")
pytest.importorskip("imagecodecs")

UTM = {"crs": "EPSG:32633", "transform": rasterio.Affine(30, 0, 399960, 0, -30, 5200020)}


def make_values(shape, dtype="float32", seed=0):
    """Runs and noise over most of the dtype's range."""
    random = np.random.default_rng(seed)
    if np.dtype(dtype).kind == "f":
        values = random.normal(100, 30, shape).astype(dtype)
    else:
        limits = np.iinfo(dtype)
        values = random.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    values[..., ::3, 2:] = values[..., ::3, 1:2]
    return values


def open_raster(path, mode="r", **profile):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        return rasterio.open(path, mode, **profile)


def save_raster(path, values, *, mask=None, tags=None, members=None, **profile):
    """`members` are set on the dataset, such as its scales."""
    bands = values.reshape(-1, *values.shape[-2:])
    count, height, width = bands.shape
    profile |= {"count": count, "height": height, "width": width, "dtype": values.dtype}
    with open_raster(path, "w", driver="GTiff", **profile) as raster:
        raster.write(bands)
        raster.update_tags(**tags or {})
        for name, value in (members or {}).items():
            setattr(raster, name, value)
        if mask is not None:
            raster.write_mask(mask)
    return path


def load_raster(path):
    """The values that GDAL gives, unpacked, with NaN where it masks them."""
    with open_raster(path) as raster:
        values = raster.read(masked=True).astype("f8").filled(np.nan)
        values = values * np.c_[[raster.scales]].T[..., None] + np.c_[[raster.offsets]].T[..., None]
    return values[0] if len(values) == 1 else values


def run_job(*arguments):
    """Returns the report."""
    return json.loads(run_halotile(*arguments, "--force", "--no-sync", "--json").stdout)
