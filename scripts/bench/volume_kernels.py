"""Times weighted filters and deviations of a volume on a GPU, with the data on the device.

Each Gaussian is first compared with scipy's on a corner of the volume.
"""

import argparse
import ctypes
from ctypes import byref, c_char_p, c_int64, c_void_p
from functools import partial
from typing import Any

import cupy as cp
import numpy as np
import scipy.ndimage
from kernel_calls import HALOTILE_TYPES, Array, Call
from rank_kernels import ArrayDescriptor

from kernels import measure_milliseconds

CORNER = 8  # elements each way that are compared with scipy
TARGET = "gaussian 2,2,2"  # at most 1.15 times a copy
STEPS = (
    *("gaussian 0,2,2", TARGET, "gaussian 1,2,2", "gaussian 1,1,1", "box 3,3,3"),
    *("gaussian 2,0,0", "gaussian 0,2,0", "box 24,1,1", "box 1,24,1"),
    *("gaussian 4,4,4", "gaussian 16,16,16", "box 24,24,24"),
    *("gradient 1.5,1.5,1.5", "highpass 2,2,2", "std 5", "std 51", "std 5,5,5"),
)


def make_call(library: Any, step: str, source: Array, target: Array) -> Call:
    """The value of the step `mask` is the side of a cube of random weights."""
    job = c_void_p(library.halotile_new())
    name, value = step.encode().split()
    if name == b"mask":
        weights = np.random.default_rng(0).random((int(value),) * 3)
        library.halotile_set(job, b"axes", b"0,1,2")
        library.halotile_set_weights_3d(
            job, name, c_void_p(weights.ctypes.data), *map(c_int64, weights.shape)
        )
    else:
        library.halotile_set(job, name, value)
    shape = np.array(source.shape, np.int64)

    def call() -> None:
        descriptors = (
            ArrayDescriptor(
                array.data.ptr, HALOTILE_TYPES["float32"], 3, shape.ctypes.data, None, 1
            )
            for array in (source, target)
        )
        if library.halotile_filter_array(job, *map(byref, descriptors)) != 0:
            raise RuntimeError(library.halotile_message(job).decode())

    return call


def check_gaussian(sigmas: list[float], source: Array, target: Array) -> None:
    corner = source[tuple(slice(CORNER + int(4 * sigma + 1)) for sigma in sigmas)].get()
    compared = (slice(CORNER),) * 3
    expected = scipy.ndimage.gaussian_filter(corner, sigmas)[compared]
    np.testing.assert_allclose(target[compared].get(), expected, atol=1e-5)


def time_step(library: Any, step: str, source: Array, target: Array, note: str = "") -> None:
    copy_milliseconds = measure_milliseconds(partial(cp.copyto, target, source), 3)
    milliseconds = measure_milliseconds(make_call(library, step, source, target), 3)
    if step.startswith("gaussian") and not note:
        check_gaussian([float(sigma) for sigma in step.split()[1].split(",")], source, target)
    note = note or ("(target at most 1.15x)" if step == TARGET else "")
    print(
        f"{source.shape!s:20}{step:22}{milliseconds:9.2f} ms"
        f"{milliseconds / copy_milliseconds:8.2f}x a device copy {note}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library", default="build/libhalotile.so")
    parser.add_argument("--shape", type=int, nargs=3, default=(512, 1024, 1024))
    options = parser.parse_args()
    library = ctypes.CDLL(options.library)
    library.halotile_new.restype = c_void_p
    library.halotile_message.restype = c_char_p
    source = cp.random.default_rng(0).random(tuple(options.shape), dtype="float32")
    target = cp.empty_like(source)
    milliseconds = measure_milliseconds(partial(cp.add, source, 1, out=target), 3)
    print(f"CuPy's elementwise kernel reads and writes the volume in {milliseconds:.2f} ms")
    for step in *STEPS, "mask 3", "mask 7":
        time_step(library, step, source, target)
    time_step(library, "mask 31", source[:16], target[:16])
    odd_shape = np.subtract(source.shape, (0, 1, 1))
    odd_source, odd_target = (
        array.ravel()[: odd_shape.prod()].reshape(odd_shape.tolist()) for array in (source, target)
    )
    time_step(library, TARGET, odd_source, odd_target, "with unaligned rows")
    source[source < 0.01] = np.nan
    for step in STEPS[:2]:
        time_step(library, step, source, target, "with 1% missing")


if __name__ == "__main__":
    main()
