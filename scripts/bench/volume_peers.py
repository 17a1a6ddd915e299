"""Threaded scripts for volumes, as an expert would write them. Each runs as a whole process.

usage: volume_peers.py opencv|cupy|rechunk IN OUT PARAMETER
"""

import importlib
import mmap
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import h5py
import numpy as np

THREAD_COUNT = len(os.sched_getaffinity(0))
SLAB_FRAMES = 64


def map_slabs(source_path: str, target_path: str, halo: int, compute: Callable[[Any], Any]) -> None:
    """Maps both contiguous files, so that no thread waits for libhdf5's lock."""
    with h5py.File(source_path) as source_file, h5py.File(target_path, "w") as target_file:
        data = source_file["data"]
        shape, dtype, source_offset = data.shape, data.dtype, data.id.get_offset()
        properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        properties.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
        created = target_file.create_dataset(
            "data", shape, dtype, dcpl=properties, fill_time="never"
        )
        target_offset = created.id.get_offset()
    source = np.memmap(source_path, dtype, "r", source_offset, shape)
    with open(target_path, "r+b") as file:
        os.posix_fallocate(file.fileno(), 0, target_offset + source.nbytes)
        mapping = mmap.mmap(file.fileno(), 0)
    mapping.madvise(mmap.MADV_HUGEPAGE)
    target = np.frombuffer(mapping, dtype, source.size, target_offset).reshape(shape)

    def process_slab(start: int) -> None:
        first, end = max(start - halo, 0), min(start + SLAB_FRAMES, shape[0])
        target[start:end] = compute(source[first : end + halo])[start - first : end - first]

    with ThreadPoolExecutor(THREAD_COUNT) as pool:
        list(pool.map(process_slab, range(0, shape[0], SLAB_FRAMES)))


def run_opencv(source_path: str, target_path: str, sigma: str) -> None:
    """A Gaussian on three axes."""
    import cv2

    cv2.setNumThreads(1)
    radius = int(4 * float(sigma) + 0.5)
    taps = cv2.getGaussianKernel(2 * radius + 1, float(sigma))

    def smooth_slab(slab: Any) -> Any:
        lines = slab.reshape(len(slab), -1)
        result = cv2.sepFilter2D(lines, -1, np.ones(1), taps, borderType=cv2.BORDER_REFLECT)
        for frame in result.reshape(slab.shape):
            cv2.sepFilter2D(frame, -1, taps, taps, frame, borderType=cv2.BORDER_REFLECT)
        return result.reshape(slab.shape)

    map_slabs(source_path, target_path, radius, smooth_slab)


def run_cupy(source_path: str, target_path: str, size: str) -> None:
    """A median on three axes, with a stream for each thread."""
    import cupy
    from cupyx.scipy.ndimage import median_filter

    local = threading.local()

    def filter_slab(slab: Any) -> Any:
        if not hasattr(local, "stream"):
            local.stream = cupy.cuda.Stream(non_blocking=True)
        with local.stream:
            return median_filter(cupy.asarray(slab), int(size)).get()

    map_slabs(source_path, target_path, int(size) // 2, filter_slab)


def run_rechunk(source_path: str, target_path: str, chunks: str) -> None:
    """Into an uncompressed Zarr array, with dask's threads and its own rechunking."""
    dask_array: Any = importlib.import_module("dask.array")

    with h5py.File(source_path) as file:
        array = dask_array.from_array(file["data"], chunks=file["data"].chunks)
        array = array.rechunk(tuple(map(int, chunks.split("x"))))
        array.to_zarr(target_path, overwrite=True, compressors=None)


if __name__ == "__main__":
    globals()["run_" + sys.argv[1]](*sys.argv[2:])
