"""HDF5 datasets that threads read and write, outside the lock of libhdf5 where h5py allows."""

import mmap
import os
import zlib
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from typing import Any

import h5py
import numpy as np

Array = Any
THREAD_COUNT = len(os.sched_getaffinity(0))
CHUNK_SIDE = 512
GZIP_LEVEL = 4  # h5py's default


def run_threaded(function: Callable[[Any], object], tasks: Iterable[Any]) -> None:
    with ThreadPoolExecutor(THREAD_COUNT) as pool:
        list(pool.map(function, tasks))


def open_source(dataset: Any) -> Array:
    """Chunks are decoded into memory at once, so that each is decoded only once."""
    if dataset.chunks is None:
        offset = dataset.id.get_offset()
        return np.memmap(dataset.file.filename, dataset.dtype, "r", offset, dataset.shape)
    if dataset.compression not in (None, "gzip"):
        import hdf5plugin  # noqa: F401

        return dataset[...]
    decoded = np.empty(dataset.shape, dataset.dtype)
    dtype, chunk_shape, is_compressed = dataset.dtype, dataset.chunks, dataset.compression

    def decode_chunk(selection: tuple[slice, ...]) -> None:
        data = dataset.id.read_direct_chunk([axis.start for axis in selection])[1]
        if is_compressed:
            data = np.stack(
                list(np.frombuffer(zlib.decompress(data), "u1").reshape(dtype.itemsize, -1)), 1
            )
        part = decoded[selection]
        part[...] = np.frombuffer(data, dtype).reshape(chunk_shape)[tuple(map(slice, part.shape))]

    run_threaded(decode_chunk, dataset.iter_chunks())
    return decoded


class GzipTarget:
    """Takes selections of whole chunks, with a slice for every axis."""

    def __init__(self, dataset: Any) -> None:
        self.id, self.chunk_shape, self.dtype = dataset.id, dataset.chunks, dataset.dtype

    def __setitem__(self, selection: tuple[slice, ...], values: Array) -> None:
        chunk = np.zeros(self.chunk_shape, self.dtype)
        for corner in product(*map(range, [0] * values.ndim, values.shape, self.chunk_shape)):
            part = values[tuple(slice(a, a + n) for a, n in zip(corner, chunk.shape, strict=True))]
            chunk[tuple(map(slice, part.shape))] = part
            planes = np.ascontiguousarray(chunk.view("u1").reshape(-1, chunk.itemsize).T)
            start = [(axis.start or 0) + a for axis, a in zip(selection, corner, strict=True)]
            self.id.write_direct_chunk(start, zlib.compress(planes.data, GZIP_LEVEL))


def create_target(
    file: Any, shape: tuple[int, ...], dtype: Any, codec: str, chunks: tuple[int, ...]
) -> Array:
    if codec == "gzip":
        options = {"chunks": chunks, "shuffle": True, "compression": "gzip"}
        return GzipTarget(file.create_dataset("data", shape, dtype, **options))
    if codec != "none":
        import hdf5plugin

        plugin = {"zstd": hdf5plugin.Zstd, "lz4": hdf5plugin.LZ4}[codec]
        return file.create_dataset("data", shape, dtype, chunks=chunks, shuffle=True, **plugin())
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    properties.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    dataset = file.create_dataset("data", shape, dtype, dcpl=properties, fill_time="never")
    offset = dataset.id.get_offset()
    with open(file.filename, "r+b") as stream:
        os.posix_fallocate(stream.fileno(), 0, offset + dataset.nbytes)
        mapping = mmap.mmap(stream.fileno(), 0)
    mapping.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(mapping, dtype, dataset.size, offset).reshape(shape)
