"""Zarr stores for tests, written and read by zarr-python."""

import json
from pathlib import Path

import numpy as np
import pytest
from harness import run_halotile
from scipy import ndimage

zarr = pytest.importorskip("zarr")

FAST = ("--no-sync", "--devices", "cpu")


def make_values(shape=(37, 53), dtype="f4", seed=0):
    return (np.random.default_rng(seed).random(shape) * 100 + 2).astype(dtype)


def save_zarr(path, data, chunks=(16, 20), **options):
    array = zarr.create_array(path, shape=data.shape, dtype=data.dtype, chunks=chunks, **options)
    array[...] = data
    return array


def load_zarr(path):
    return zarr.open_array(path, mode="r")[...]


def load_metadata(path):
    """Rejects NaN and the infinities as bare tokens, as tensorstore does."""
    return json.loads(Path(path).read_text(), parse_constant=pytest.fail)


def edit_metadata(path, **members):
    Path(path).write_text(json.dumps({**json.loads(Path(path).read_text()), **members}))


def run_with_report(*arguments, env=None):
    return json.loads(run_halotile(*arguments, "--json", env=env).stdout)


def compute_maximum(data):
    """What `--max 3` gives. It keeps the type, and is exact."""
    return ndimage.maximum_filter(data, 3, axes=(-2, -1))


def list_files(path):
    return sorted(str(file.relative_to(path)) for file in Path(path).rglob("*") if file.is_file())


def save_image(path, data, version, scale, translation=None, names="czyx", **attributes):
    """An OME-Zarr image of two levels, at paths other than the usual ones."""
    types = {"t": "time", "c": "channel"}
    axes = [{"name": name, "type": types.get(name, "space")} for name in names]
    for axis in axes:
        if axis["type"] == "space":
            axis["unit"] = "micrometer"
    transformations = [{"type": "scale", "scale": scale}]
    if translation:
        transformations.append({"type": "translation", "translation": translation})
    coarse_scale = [*scale[:-2], 2 * scale[-2], 2 * scale[-1]]
    datasets = [
        {"path": "fine", "coordinateTransformations": transformations},
        {"path": "coarse", "coordinateTransformations": [{"type": "scale", "scale": coarse_scale}]},
    ]
    multiscale = {"name": "embryo", "axes": axes, "datasets": datasets}
    group = zarr.create_group(path, zarr_format=2 if version == "0.4" else 3)
    if version == "0.4":
        group.attrs.update(multiscales=[{**multiscale, "version": version}], **attributes)
    else:
        group.attrs["ome"] = {"version": version, "multiscales": [multiscale], **attributes}
    for name, level in (("fine", data), ("coarse", data[..., ::2, ::2])):
        chunks = (*[1] * (data.ndim - 2), 16, 16)
        group.create_array(name, data=level, chunks=chunks)
    return group


def load_image(path):
    """The OME attributes, and the arrays of the levels."""
    group = zarr.open_group(path, mode="r")
    ome = group.attrs.get("ome", dict(group.attrs))
    return ome, [group[level["path"]] for level in ome["multiscales"][0]["datasets"]]


def halve(data):
    """The mean of the valid elements of each 2 x 2 block, in float64."""
    padding = [(0, 0)] * (data.ndim - 2) + [(0, length % 2) for length in data.shape[-2:]]
    padded = np.pad(data.astype("f8"), padding, constant_values=np.nan)
    blocks = padded.reshape(*data.shape[:-2], padded.shape[-2] // 2, 2, -1, 2)
    with np.errstate(invalid="ignore"):
        return np.nansum(blocks, (-3, -1)) / (~np.isnan(blocks)).sum((-3, -1))
