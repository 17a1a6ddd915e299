"""halotile and NPP as calls on CuPy arrays, for kernels.py."""

import ctypes
import ctypes.util
from collections.abc import Callable, Sequence
from ctypes import c_char_p, c_int, c_int64, c_size_t, c_uint, c_void_p
from typing import Any

import cupy as cp
import numpy as np

Call = Callable[[], object]
Array = Any  # CuPy has no type stubs

HALOTILE_TYPES = {"uint8": 0, "float32": 9, "float64": 10}


def get_address(array: Array) -> c_void_p:
    return c_void_p(array.data.ptr)


def get_shape(array: Array) -> list[c_int64]:
    return [c_int64(length) for length in array.shape]


class Halotile:
    def __init__(self, path: str) -> None:
        self.library = ctypes.CDLL(path)
        self.library.halotile_new.restype = c_void_p
        self.library.bench_filter.restype = self.library.bench_sum.restype = c_char_p

    @staticmethod
    def check(message: bytes | None) -> None:
        if message:
            raise RuntimeError(message.decode())

    def filter(self, source: Array, target: Array, step: str, value: Any) -> Call:
        """`value` is the step's text, or an array of weights."""
        job = c_void_p(self.library.halotile_new())
        if isinstance(value, str):
            self.library.halotile_set(job, step.encode(), value.encode())
        else:
            weights = np.ascontiguousarray(value, dtype=np.float64)
            self.library.halotile_set_weights(
                job, step.encode(), c_void_p(weights.ctypes.data), *get_shape(weights)
            )
        arguments: list[object] = [job]
        for array in source, target:
            arguments += [get_address(array), HALOTILE_TYPES[array.dtype.name]]
        return lambda: self.check(self.library.bench_filter(*arguments, *get_shape(source)))

    def sum(self, sources: Sequence[Array], target: Array) -> Call:
        addresses = (c_void_p * len(sources))(*map(get_address, sources))
        arguments = addresses, len(sources), get_address(target), *get_shape(target)
        return lambda: self.check(self.library.bench_sum(*arguments))


class Pair(ctypes.Structure):
    """NppiSize and NppiPoint."""

    _fields_ = (("x", c_int), ("y", c_int))


class StreamContext(ctypes.Structure):
    """NppStreamContext."""

    _fields_ = (
        ("stream", c_void_p),
        ("device", c_int),
        ("sm_count", c_int),
        ("threads_per_sm", c_int),
        ("threads_per_block", c_int),
        ("shared_bytes", c_size_t),
        ("major", c_int),
        ("minor", c_int),
        ("stream_flags", c_uint),
        ("reserved", c_int),
    )


class Npp:
    """Edges repeat the nearest element, the only rule that these functions have."""

    REPLICATE = 2

    def __init__(self) -> None:
        version = cp.cuda.runtime.runtimeGetVersion() // 1000
        self.filters, self.morphology = (
            ctypes.CDLL(ctypes.util.find_library(name) or f"lib{name}.so.{version}")
            for name in ("nppif", "nppim")
        )
        device = cp.cuda.Device()
        facts = device.attributes
        self.context = StreamContext(
            None,
            device.id,
            facts["MultiProcessorCount"],
            facts["MaxThreadsPerMultiProcessor"],
            facts["MaxThreadsPerBlock"],
            facts["MaxSharedMemoryPerBlock"],
            *divmod(int(device.compute_capability), 10),
        )

    def run(self, name: str, source: Array, target: Array, *window: object) -> None:
        """Calls one of the functions whose arguments differ only in how they give the window."""
        library = self.morphology if name.startswith("Dilate") else self.filters
        size = Pair(source.shape[1], source.shape[0])
        status = getattr(library, f"nppi{name}Border_32f_C1R_Ctx")(
            *(get_address(source), source.strides[0], size, Pair(0, 0)),
            *(get_address(target), target.strides[0], size),
            *(*window, self.REPLICATE, self.context),
        )
        if status < 0:
            raise RuntimeError(f"NPP's {name} failed with status {status}")

    def separable(self, source: Array, between: Array, target: Array, taps: Array) -> None:
        self.run("FilterRow", source, between, get_address(taps), taps.size, taps.size // 2)
        self.run("FilterColumn", between, target, get_address(taps), taps.size, taps.size // 2)

    def gaussian(self, source: Array, target: Array, taps: Array) -> None:
        self.run("FilterGaussAdvanced", source, target, taps.size, get_address(taps))

    def square(self, name: str, source: Array, target: Array, size: int, *mask: Array) -> None:
        window = Pair(size, size), Pair(size // 2, size // 2)
        self.run(name, source, target, *map(get_address, mask), *window)

    def median(self, source: Array, target: Array, size: int) -> None:
        """Leaves out the border, since this function has no rule for edges."""
        half = size // 2
        inner = Pair(source.shape[1] - 2 * half, source.shape[0] - 2 * half)
        window, scratch_bytes = Pair(size, size), c_size_t()
        self.filters.nppiFilterMedianGetBufferSize_32f_C1R_Ctx(
            inner, window, ctypes.byref(scratch_bytes), self.context
        )
        scratch = cp.empty(scratch_bytes.value, cp.uint8)
        status = self.filters.nppiFilterMedian_32f_C1R_Ctx(
            *(get_address(source[half:, half:]), source.strides[0]),
            *(get_address(target[half:, half:]), target.strides[0]),
            *(inner, window, Pair(half, half), get_address(scratch), self.context),
        )
        if status < 0:
            raise RuntimeError(f"NPP's median failed with status {status}")
