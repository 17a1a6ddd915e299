"""Times rank filters on a GPU beside CuPy, with the data on the device.

Each result of halotile is first compared with scipy's on a corner of the array.
"""

import argparse
import ctypes
from ctypes import byref, c_char_p, c_int, c_void_p
from dataclasses import dataclass
from functools import partial
from typing import Any

import cupy as cp
import cupyx.scipy.ndimage as cupy_ndimage
import numpy as np
import scipy.ndimage
from kernel_calls import HALOTILE_TYPES, Array, Call

from kernels import measure_milliseconds

CORNER = 6  # elements each way that are compared with scipy
MAX_SCIPY_ELEMENTS = 3000  # scipy's table of offsets grows with the square of a window


class ArrayDescriptor(ctypes.Structure):
    """struct halotile_array."""

    _fields_ = (
        ("data", c_void_p),
        ("type", c_int),
        ("rank", c_int),
        ("shape", c_void_p),
        ("strides", c_void_p),
        ("on_gpu", c_int),
        ("stream", c_void_p),
    )


@dataclass(frozen=True)
class Case:
    step: str
    sizes: tuple[int, ...]
    is_disk: bool = False
    cupy_target: int = 0  # the required speed-up; CuPy is timed only if there is one

    def make_footprint(self) -> Any:
        radii = np.reshape(self.sizes, (-1,) + (1,) * len(self.sizes)) // 2
        distances = ((np.indices(self.sizes) - radii) ** 2).sum(0)
        return distances <= radii.max() ** 2 if self.is_disk else np.ones(self.sizes, bool)


VOLUME_CASES = (
    Case("median", (3, 3, 3), cupy_target=8),
    Case("median", (5, 5, 5), cupy_target=8),
    *(Case("median", sizes) for sizes in ((3, 5, 5), (7, 7, 7), (15, 15, 15))),
    Case("median", (5, 5, 5), is_disk=True),
    *(Case("min", (size,) * 3) for size in (3, 7, 31)),
    Case("min", (15, 15, 15), is_disk=True),
)
IMAGE_CASES = (
    *(Case("median", (size, size)) for size in (15, 17, 31, 101, 201)),
    *(Case("median", (size, size), is_disk=True) for size in (5, 31, 201)),
    *(Case("min", (size, size), is_disk=True) for size in (11, 101)),
)


def make_call(library: Any, case: Case, source: Array, target: Array) -> Call:
    job = c_void_p(library.halotile_new())
    library.halotile_set(job, case.step.encode(), ",".join(map(str, case.sizes)).encode())
    library.halotile_set(job, b"footprint", b"disk" if case.is_disk else b"box")
    shape = np.array(source.shape, np.int64)

    def call() -> None:
        descriptors = (
            ArrayDescriptor(
                array.data.ptr, HALOTILE_TYPES["float32"], array.ndim, shape.ctypes.data, None, 1
            )
            for array in (source, target)
        )
        if library.halotile_filter_array(job, *map(byref, descriptors)) != 0:
            raise RuntimeError(library.halotile_message(job).decode())

    return call


def check_corner(case: Case, source: Array, target: Array) -> None:
    footprint = case.make_footprint()
    corner = source[tuple(slice(CORNER + size) for size in case.sizes)].get()
    compared = (slice(CORNER),) * source.ndim
    if footprint.size <= MAX_SCIPY_ELEMENTS:
        function = getattr(scipy.ndimage, {"min": "minimum"}.get(case.step, case.step) + "_filter")
        expected = function(corner, footprint=footprint)[compared]
    else:
        padded = np.pad(corner, [(size // 2, 0) for size in case.sizes], "symmetric")
        windows = np.lib.stride_tricks.sliding_window_view(padded, case.sizes)[compared]
        expected = getattr(np, case.step)(windows[..., footprint], axis=-1)
    np.testing.assert_array_equal(target[compared].get(), expected)


def time_cases(library: Any, shape: tuple[int, ...], cases: tuple[Case, ...]) -> None:
    source = cp.random.default_rng(0).random(shape, dtype="float32")
    target = cp.empty_like(source)
    print(f"{shape} float32; a copy takes", end=" ")
    print(f"{measure_milliseconds(partial(cp.copyto, target, source), 3):.2f} ms")
    for case in cases:
        milliseconds = measure_milliseconds(make_call(library, case, source, target), 2)
        check_corner(case, source, target)
        row = f"{case.step:8}{case.sizes!s:16}{'disk' if case.is_disk else '':6}"
        row += f"{milliseconds:9.2f} ms {1e6 * milliseconds / source.size:7.3f} ns an element"
        if case.cupy_target:
            call = partial(cupy_ndimage.median_filter, source, case.sizes, output=target)
            peer = measure_milliseconds(call, 1)
            row += f"  CuPy {peer:.1f} ms  {peer / milliseconds:.1f}x (target {case.cupy_target}x)"
        print(row, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library", default="build/libhalotile.so")
    parser.add_argument("--volume", type=int, nargs=3, default=(512, 1024, 1024))
    parser.add_argument("--side", type=int, default=8192, help="of the image")
    options = parser.parse_args()
    library = ctypes.CDLL(options.library)
    library.halotile_new.restype = c_void_p
    library.halotile_message.restype = c_char_p
    time_cases(library, tuple(options.volume), VOLUME_CASES)
    time_cases(library, (options.side,) * 2, IMAGE_CASES)


if __name__ == "__main__":
    main()
