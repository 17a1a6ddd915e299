"""An expert's script: threads that run bands through OpenCV, scipy or CuPy; or dask-image.

usage: peers.py LIBRARY IN OUT CODEC STEP VALUE [AXES]

They spare themselves most of the work that missing elements need.
STEP may be `sum`, with a second file as VALUE.

Each library is imported only by the run that uses it, since its import is part of the time.
"""

import functools
import importlib
import itertools
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

import h5py
import numpy as np
from threaded_hdf5 import CHUNK_SIDE, THREAD_COUNT, create_target, open_source, run_threaded

Array = Any
Apply = Callable[[Array, str, str], Array]
Band = tuple[slice, slice, slice]
MIN_BAND_ROWS, MIN_BAND_ELEMENTS = 128, 1 << 20
RANK_STEPS = ("min", "max", "median")
SIGNED_STEPS = ("sobel", "gradient", "laplacian")
TABLE_STEPS = ("mask", "max-mask", "taps")


@functools.cache
def load_weights(value: str) -> Array:
    return np.loadtxt(value.removeprefix("@"))


def get_radius(step: str, value: str) -> int:
    if step in ("box", *RANK_STEPS):
        return int(value) // 2
    if step in TABLE_STEPS:
        return len(load_weights(value)) // 2
    return 1 if step == "sobel" else int(4 * float(value.split(",")[0]) + 0.5)


def filter_with_opencv(band: Array, step: str, value: str) -> Array:
    import cv2

    cv2.setNumThreads(1)
    size = (2 * get_radius(step, value) + 1,) * 2
    edge = cv2.BORDER_REFLECT
    if step == "box":
        return cv2.blur(band, size, borderType=edge)
    if step in ("min", "max"):
        extremum = cv2.erode if step == "min" else cv2.dilate
        return extremum(band, np.ones(size, "u1"), borderType=edge)
    if step == "median":
        return cv2.medianBlur(band, size[0])
    if step == "mask":
        return cv2.filter2D(band, -1, load_weights(value)[::-1, ::-1], borderType=edge)
    if step == "max-mask":  # of zeros and ones
        return cv2.dilate(band, load_weights(value).astype("u1"), borderType=edge)
    if step == "taps":
        taps = load_weights(value)[::-1]
        return cv2.sepFilter2D(band, -1, taps, taps, borderType=edge)
    if step == "sobel":
        return cv2.Sobel(band, -1, 1, 0, borderType=edge)
    sigma, *amount = map(float, value.split(","))
    blurred = cv2.GaussianBlur(band, size, sigma, borderType=edge)
    if step == "gradient":
        slopes = (cv2.Sobel(blurred, -1, 1 - y, y, ksize=1, scale=0.5) for y in (0, 1))
        return cv2.magnitude(*slopes)
    if step == "laplacian":
        return cv2.Laplacian(blurred, -1)
    if step == "sharpen":
        return cv2.addWeighted(band, 1 + amount[0], blurred, -amount[0], 0)
    return cv2.subtract(band, blurred) if step == "highpass" else blurred


def filter_with_ndimage(
    ndimage: Any, band: Array, step: str, value: str, table: Array = None
) -> Array:
    windows = {"box": "uniform", "min": "minimum", "max": "maximum", "median": "median"}
    if step in windows:
        return getattr(ndimage, f"{windows[step]}_filter")(band, int(value))
    if step == "mask":
        return ndimage.convolve(band, table)
    if step == "max-mask":
        return ndimage.maximum_filter(band, footprint=table)
    if step == "taps":
        return ndimage.convolve1d(ndimage.convolve1d(band, table, 1), table, 0)
    if step == "sobel":
        return ndimage.sobel(band, 1)
    sigma, *amount = map(float, value.split(","))
    if step == "gradient":
        return ndimage.gaussian_gradient_magnitude(band, sigma)
    if step == "laplacian":
        return ndimage.gaussian_laplace(band, sigma)
    blurred = ndimage.gaussian_filter(band, sigma)
    if step == "sharpen":
        return band + amount[0] * (band - blurred)
    return band - blurred if step == "highpass" else blurred


def filter_with_scipy(band: Array, step: str, value: str) -> Array:
    from scipy import ndimage

    return filter_with_ndimage(
        ndimage, band, step, value, load_weights(value) if step in TABLE_STEPS else None
    )


@functools.cache
def get_stream(_thread_id: int) -> Any:
    return importlib.import_module("cupy").cuda.Stream(non_blocking=True)


def filter_with_cupy(band: Array, step: str, value: str) -> Array:
    import cupy
    from cupyx.scipy import ndimage

    with get_stream(threading.get_ident()):
        table = cupy.asarray(load_weights(value), band.dtype) if step in TABLE_STEPS else None
        return filter_with_ndimage(ndimage, cupy.asarray(band), step, value, table).get()


def copy_band(band: Array, step: str, value: str) -> Array:
    """Only the reading and writing, which no peer can beat."""
    return band


def filter_with_fft(band: Array, step: str, value: str) -> Array:
    """Gaussians only."""
    from scipy import signal

    radius = get_radius(step, value)
    taps = signal.windows.gaussian(2 * radius + 1, float(value))
    taps = (taps / taps.sum()).astype(band.dtype)
    along_rows = signal.fftconvolve(np.pad(band, radius, "symmetric"), taps[None], "valid", 1)
    return signal.fftconvolve(along_rows, taps[:, None], "valid", 0)


LIBRARIES: dict[str, Apply] = {
    "opencv": filter_with_opencv,
    "scipy": filter_with_scipy,
    "cupy": filter_with_cupy,
    "fft": filter_with_fft,
    "nothing": copy_band,
}


def skip_missing(apply: Apply) -> Apply:
    """NaN must not spread where halotile skips it, or the output would compress to nothing."""

    def apply_skipping_missing(band: Array, step: str, value: str) -> Array:
        is_missing = np.isnan(band)
        result = apply(np.where(is_missing, 0, band), step, value)
        np.copyto(result, np.nan, where=is_missing)
        return result

    return apply_skipping_missing


def list_bands(row_count: int, col_count: int, radius: int, multiple: int) -> Iterator[Band]:
    """The rows to read, those of them to keep, and where they go."""
    height = max(
        MIN_BAND_ROWS, MIN_BAND_ELEMENTS // col_count, min(8 * radius, row_count // THREAD_COUNT)
    )
    height = -(-height // multiple) * multiple
    for top in range(0, row_count, height):
        first, bottom = max(top - radius, 0), min(top + height, row_count)
        read = slice(first, min(bottom + radius, row_count))
        yield read, slice(top - first, bottom - first), slice(top, bottom)


def filter_with_dask(source: Any, target: Any, sigma: float) -> None:
    array, ndfilters = map(importlib.import_module, ("dask.array", "dask_image.ndfilters"))
    ndfilters.gaussian_filter(array.from_array(source, chunks=(1024, -1)), sigma).store(
        target, lock=False
    )


def main(
    library: str,
    source_file: str,
    target_file: str,
    codec: str,
    step: str,
    value: str,
    axes: str = "",
) -> None:
    """Under the axes 1,0 a user would transpose the window, not the elements, at no cost. Under 0,1
    the last axis numbers the frames."""

    def filter_band(task: tuple[tuple[slice, ...], Band]) -> None:
        frame, (read, kept, rows) = task
        band = source[(*frame, read)].astype(dtype, copy=False)
        if step == "sum":
            result = band + second_source[(*frame, read)]
        elif axes == "0,1":
            images = np.ascontiguousarray(np.moveaxis(band, 2, 0))
            result = np.stack([apply(image, step, value)[kept] for image in images], 2)
        else:
            result = apply(band.reshape(band.shape[-2:]), step, value)[kept][(None,) * len(frame)]
        target[(*frame, rows, *[slice(None)] * (source.ndim - len(frame) - 1))] = result

    with h5py.File(source_file) as sources, h5py.File(target_file, "w") as targets:
        source = open_source(sources["data"])
        second_source = open_source(h5py.File(value)["data"]) if step == "sum" else source
        dtype = source.dtype if step in RANK_STEPS else np.result_type(source.dtype, "f4")
        row_axis = 0 if axes == "0,1" else source.ndim - 2
        sides = [CHUNK_SIDE if axis - row_axis in (0, 1) else 1 for axis in range(source.ndim)]
        chunks = tuple(map(min, sides, source.shape))
        target = create_target(targets, source.shape, dtype, codec, chunks)
        if library == "dask":
            return filter_with_dask(source, target, float(value))
        apply = LIBRARIES.get(library, copy_band)
        if step not in SIGNED_STEPS and sources["data"].attrs.get("has_nan"):
            apply = skip_missing(apply)
        frames = [
            tuple(slice(i, i + 1) for i in index) for index in np.ndindex(source.shape[:row_axis])
        ]
        radius = 0 if step == "sum" else get_radius(step, value)
        multiple = 1 if codec == "none" else chunks[row_axis]
        bands = list_bands(source.shape[row_axis], source.shape[row_axis + 1], radius, multiple)
        run_threaded(filter_band, itertools.product(frames, bands))


if __name__ == "__main__":
    main(*sys.argv[1:])
