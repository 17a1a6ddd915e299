"""Zarr jobs as an expert would script them.

usage: zarr_peers.py gaussian IN OUT SIGMA
       zarr_peers.py rechunk IN OUT CHUNKS
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np


def blur_band(band: Any, sigma: float) -> Any:
    import cv2

    cv2.setNumThreads(1)
    taps = cv2.getGaussianKernel(2 * int(4 * sigma + 0.5) + 1, sigma)
    border = cv2.BORDER_REFLECT
    if band.ndim == 2:
        return cv2.sepFilter2D(band, cv2.CV_32F, taps, taps, borderType=border)
    columns = band.reshape(len(band), -1)
    result = cv2.sepFilter2D(columns, cv2.CV_32F, np.ones(1), taps, borderType=border)
    volume = result.reshape(band.shape)
    for frame in volume:
        cv2.sepFilter2D(frame, -1, taps, taps, frame, borderType=border)
    return volume


def run_gaussian(input_path: str, output_path: str, argument: str) -> None:
    """Filters every axis, one layer of chunks for each task."""
    import tensorstore

    sigma = float(argument)
    context = {"cache_pool": {"total_bytes_limit": 4 << 30}, "file_io_sync": False}
    spec = {"driver": "zarr3", "kvstore": f"file://{input_path}", "context": context}
    source: Any = tensorstore.open(spec).result()
    spec |= {"kvstore": f"file://{output_path}", "context": {"file_io_sync": False}}
    target = tensorstore.open(spec, schema=source.schema, create=True).result()
    dtype, length = source.dtype.numpy_dtype, source.shape[0]
    step, radius = source.chunk_layout.write_chunk.shape[0], int(4 * sigma + 0.5)

    def process_band(start: int) -> None:
        first, end = max(start - radius, 0), min(start + step, length)
        band = source[first : min(end + radius, length)].read().result()
        result = blur_band(band, sigma)[start - first : end - first]
        stored = result if dtype.kind == "f" else np.rint(result).astype(dtype)
        target[start:end].write(stored).result()

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(process_band, range(0, length, step)))


def run_rechunk(input_path: str, output_path: str, argument: str) -> None:
    import dask.array

    chunks = tuple(map(int, argument.split("x")))
    arrays: Any = dask.array
    arrays.from_zarr(input_path).rechunk(chunks).to_zarr(output_path)


if __name__ == "__main__":
    run_job = {"gaussian": run_gaussian, "rechunk": run_rechunk}[sys.argv[1]]
    run_job(os.path.abspath(sys.argv[2]), os.path.abspath(sys.argv[3]), sys.argv[4])
