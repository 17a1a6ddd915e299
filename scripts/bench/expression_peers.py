"""An expert's threaded scripts for flat-field correction and for the beamline job.

usage: expression_peers.py numpy|numexpr|beamline DIRECTORY

Threads read and write whole frames at the offsets that h5py gives, so its lock is not in the way.
"""

import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import h5py
import numpy as np

Array = Any
THREAD_COUNT = len(os.sched_getaffinity(0))
BLOCK_ELEMENTS = 1 << 16  # keeps NumPy's temporaries in L2
ZINGER_THRESHOLD = 0.2


def load_array(path: Path) -> Array:
    with h5py.File(path) as file:
        return file["data"][...]


def process_frames(
    directory: Path, bin_size: int, thread_count: int, process: Callable[[Array, Array], None]
) -> None:
    with h5py.File(directory / "in.h5") as file:
        data = file["data"]
        (count, rows, cols), dtype, source_offset = data.shape, data.dtype, data.id.get_offset()
    shape = (rows // bin_size, cols // bin_size)
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    properties.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    with h5py.File(directory / "out.h5", "w") as file:
        data = file.create_dataset(
            "data", (count, *shape), "f4", dcpl=properties, fill_time="never"
        )
        target_offset = data.id.get_offset()
    source = os.open(directory / "in.h5", os.O_RDONLY)
    target = os.open(directory / "out.h5", os.O_WRONLY)
    buffers = threading.local()

    def process_frame(index: int) -> None:
        if not hasattr(buffers, "frame"):
            buffers.frame, buffers.result = np.empty((rows, cols), dtype), np.empty(shape, "f4")
        os.preadv(source, [buffers.frame], source_offset + index * buffers.frame.nbytes)
        process(buffers.frame, buffers.result)
        os.pwrite(target, buffers.result, target_offset + index * buffers.result.nbytes)

    with ThreadPoolExecutor(thread_count) as pool:
        list(pool.map(process_frame, range(count)))


def correct_with_numpy(directory: Path) -> None:
    dark = load_array(directory / "dark.h5")
    span = load_array(directory / "flat.h5") - dark
    step = max(1, BLOCK_ELEMENTS // dark.shape[1])

    def correct_frame(frame: Array, result: Array) -> None:
        for first in range(0, len(frame), step):
            rows = slice(first, first + step)
            out = np.subtract(frame[rows], dark[rows], out=result[rows])
            np.negative(np.log(np.divide(out, span[rows], out=out), out=out), out=out)

    process_frames(directory, 1, THREAD_COUNT, correct_frame)


def correct_with_numexpr(directory: Path) -> None:
    import numexpr

    numexpr.set_num_threads(1)  # a thread for each frame also overlaps the reads and writes
    dark = load_array(directory / "dark.h5")
    span = load_array(directory / "flat.h5") - dark

    def correct_frame(frame: Array, result: Array) -> None:
        names = {"x": frame, "dark": dark, "span": span}
        numexpr.evaluate("-log((x - dark) / span)", names, out=result, casting="same_kind")

    process_frames(directory, 1, THREAD_COUNT, correct_frame)


def run_beamline_job(directory: Path) -> None:
    """Bad pixels are not left out of medians and means, which would cost it much more."""
    import cv2

    cv2.setNumThreads(1)
    dark = load_array(directory / "darks.h5").mean(0, dtype="f4")
    gain = 1 / (load_array(directory / "flat.h5") - dark)
    bad_indices = np.flatnonzero(load_array(directory / "bad.h5"))

    def correct_frame(frame: Array, result: Array) -> None:
        image = frame - dark
        image *= gain
        image.flat[bad_indices] = 1
        median = cv2.medianBlur(image, 3)
        np.copyto(image, median, where=cv2.absdiff(image, median) > ZINGER_THRESHOLD)
        cv2.resize(np.log(image, out=image), result.shape[::-1], result, 0, 0, cv2.INTER_AREA)
        np.negative(result, out=result)

    process_frames(directory, 2, THREAD_COUNT, correct_frame)


if __name__ == "__main__":
    PEERS = {
        "numpy": correct_with_numpy,
        "numexpr": correct_with_numexpr,
        "beamline": run_beamline_job,
    }
    PEERS[sys.argv[1]](Path(sys.argv[2]))
