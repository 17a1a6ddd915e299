"""Times medians and disk extrema file to file, beside OpenCV, scikit-image, DIPlib and CuPy.

A peer filters bands on all cores, with its library already imported. A slow one is timed on one
band in memory instead, and that time is scaled to the whole array and divided by the cores.
"""

import argparse
import importlib.util
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from inputs import InputSpec
from threaded_hdf5 import THREAD_COUNT, create_target, open_source, run_threaded
from timing import Bench

Array = Any
DTYPES = ("uint8", "uint16", "float32")
SLOW_PEER_SHAPE = (16, 1024)  # of its band, without the halo's rows


@dataclass(frozen=True)
class Peer:
    module: str
    filter_band: Callable[[Array, int], Array]
    dtypes: tuple[str, ...]
    is_slow: bool = False


def make_disk(size: int) -> Array:
    y, x = np.indices((size, size)) - size // 2
    return (x * x + y * y <= (size // 2) ** 2).astype("u1")


def filter_median_with_opencv(band: Array, size: int) -> Array:
    return importlib.import_module("cv2").medianBlur(band, size)


def filter_median_with_skimage(band: Array, size: int) -> Array:
    rank = importlib.import_module("skimage.filters.rank")
    return rank.median(band, np.ones((size, size), "u1"))


def filter_median_with_diplib(band: Array, size: int) -> Array:
    dip = importlib.import_module("diplib")
    dip.SetNumberOfThreads(1)
    return np.asarray(dip.MedianFilter(band, dip.Kernel(size, "rectangular")))


def filter_median_with_cupy(band: Array, size: int) -> Array:
    cupy = importlib.import_module("cupy")
    ndimage = importlib.import_module("cupyx.scipy.ndimage")
    with cupy.cuda.Stream(non_blocking=True):
        return ndimage.median_filter(cupy.asarray(band), size).get()


def erode_with_opencv(band: Array, size: int) -> Array:
    return importlib.import_module("cv2").erode(band, make_disk(size))


def compute_tophat_with_opencv(band: Array, size: int) -> Array:
    cv2 = importlib.import_module("cv2")
    return cv2.morphologyEx(band, cv2.MORPH_TOPHAT, make_disk(size))


MEDIAN_PEERS = (
    Peer("cv2", filter_median_with_opencv, ("uint8",)),
    Peer("skimage", filter_median_with_skimage, ("uint16",), is_slow=True),
    Peer("diplib", filter_median_with_diplib, ("uint16", "float32"), is_slow=True),
)
CUPY_PEER = Peer("cupy", filter_median_with_cupy, DTYPES)


def time_slow_peer(bench: Bench, peer: Peer, size: int) -> float:
    """The halo's results count as outputs, which favours the peer."""
    with h5py.File(bench.source) as file:
        data = file["data"]
        band, element_count = data[: SLOW_PEER_SHAPE[0] + size, : SLOW_PEER_SHAPE[1]], data.size
    start = time.perf_counter()
    peer.filter_band(band, size)
    return float((time.perf_counter() - start) * element_count / band.size / THREAD_COUNT)


def time_peer(bench: Bench, peer: Peer, size: int, halo: int) -> float:
    bench.target.unlink(missing_ok=True)
    start = time.perf_counter()
    with h5py.File(bench.source) as source, h5py.File(bench.target, "w") as target:
        data = open_source(source["data"])
        result = create_target(target, data.shape, data.dtype, "none", ())
        step = -(-len(data) // THREAD_COUNT) if data.ndim == 2 else 32

        def filter_rows(first: int) -> None:
            top = max(first - halo, 0)
            band = peer.filter_band(data[top : first + step + halo], size)
            result[first : first + step] = band[first - top : first - top + step]

        run_threaded(filter_rows, range(0, len(data), step))
    return time.perf_counter() - start


def compare_with_peers(
    bench: Bench, arguments: str, peers: tuple[Peer, ...], size: int, halo: int, target: int
) -> float:
    """Prints one row, and returns halotile's seconds."""
    spec = bench.input_spec
    assert spec
    seconds = bench.time_halotile(arguments)
    peer_seconds = {}
    for peer in peers:
        if spec.dtype not in peer.dtypes:
            continue
        if not importlib.util.find_spec(peer.module):
            print(f"  skipped {peer.module}, which is not installed")
            continue
        peer.filter_band(np.zeros((8,) * len(spec.shape), spec.dtype), size)  # imports, compiles
        peer_seconds[peer.module] = (
            time_slow_peer(bench, peer, size)
            if peer.is_slow
            else time_peer(bench, peer, size, halo)
        )
    row = f"{spec!s:26}{arguments:36}{seconds:8.3f} s"
    if peer_seconds:
        best = min(peer_seconds, key=peer_seconds.__getitem__)
        ratio = peer_seconds[best] / seconds
        row += f"  {best} {peer_seconds[best]:.3f} s  {ratio:.1f}x (target {target}x)"
    print(row, flush=True)
    return seconds


def time_medians(bench: Bench) -> None:
    seconds = {
        size: compare_with_peers(
            bench, f"--median {size}", MEDIAN_PEERS if size > 15 else (), size, size // 2, 2
        )
        for size in (15, 31, 101, 201)
    }
    print(f"  101 costs {seconds[101] / seconds[15]:.1f}x 15 (target at most 4x)")


def time_disks(bench: Bench) -> None:
    for step, filter_band in ("min", erode_with_opencv), ("tophat", compute_tophat_with_opencv):
        peer = Peer("cv2", filter_band, DTYPES, is_slow=True)
        compare_with_peers(bench, f"--{step} 101 --footprint disk", (peer,), 101, 100, 4)


def time_volume(bench: Bench) -> None:
    """Both programs start CUDA, so CuPy is also timed as a whole process."""
    seconds = compare_with_peers(bench, "--median 5,5,5", (CUPY_PEER,), 5, 2, 8)
    if importlib.util.find_spec(CUPY_PEER.module):
        command: list[object] = [sys.executable, __file__, "--run-cupy", bench.directory]
        peer = bench.time_command(command)
        print(f"  CuPy as a whole process: {peer:.3f} s  {peer / seconds:.1f}x (target 8x)")
    for devices in ("cpu", "cuda") if bench.has_gpu() else ():
        compare_with_peers(bench, f"--median 5,5,5 --devices {devices}", (), 5, 2, 8)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=["median", "disk", "volume"])
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--directory", type=Path, help="for the files; by default a temporary one")
    parser.add_argument("--side", type=int, default=8192, help="of the images")
    parser.add_argument("--volume-side", type=int, default=1024)
    parser.add_argument("--dtypes", nargs="+", default=DTYPES)
    parser.add_argument("--seconds", type=float, default=1.5, help="for the repeats of one case")
    parser.add_argument("--run-cupy", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.run_cupy:
        time_peer(Bench(options.build, options.run_cupy, 0), CUPY_PEER, 5, 2)
        return
    warnings.simplefilter("ignore")  # scikit-image warns that many bins are slow
    with tempfile.TemporaryDirectory(dir=options.directory) as directory:
        bench = Bench(options.build, Path(directory), options.seconds)
        for dtype in options.dtypes:
            for group, time_group in ("median", time_medians), ("disk", time_disks):
                if group in options.groups:
                    bench.prepare_input(InputSpec((options.side,) * 2, dtype))
                    time_group(bench)
        if "volume" in options.groups:
            bench.prepare_input(InputSpec((options.volume_side,) * 3, "uint16"))
            time_volume(bench)


if __name__ == "__main__":
    main()
