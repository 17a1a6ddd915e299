#!/usr/bin/env python3
"""Times halotile.ndimage beside its peers, as whole calls on float32 arrays.

Run it with the package installed, or with PYTHONPATH=build/python.
"""

import argparse
import importlib.util
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import cv2
import halotile
import numpy as np
import scipy.ndimage
from halotile import ndimage

SIGMAS = (1, 2, 4, 8, 16)
Call = Callable[[], object]


def measure_best_seconds(
    calls: list[Call], seconds_each: float, wait: Call = lambda: None
) -> list[float]:
    """The calls take turns, so that a slow spell of the machine hits them alike."""
    best = [float("inf")] * len(calls)
    for _ in range(2):
        for index, call in enumerate(calls):
            deadline = time.perf_counter() + seconds_each / 2
            while (start := time.perf_counter()) < deadline:
                call()
                wait()
                best[index] = min(best[index], time.perf_counter() - start)
    return best


def generate_image(side: int) -> Any:
    return np.random.default_rng(0).random((side, side), np.float32)


def format_verdict(is_met: bool) -> str:
    return "met" if is_met else "MISSED"


def blur_with_opencv(image: Any, sigma: int) -> Any:
    window = (8 * sigma + 1, 8 * sigma + 1)
    return cv2.GaussianBlur(image, window, sigma, borderType=cv2.BORDER_REFLECT)


def check_agreement(ours: Callable[[], Any], peer: Callable[[], Any]) -> list[Call]:
    if not abs(ours() - peer()).max() < 1e-5:
        raise SystemExit("halotile and its peer disagree")
    return [ours, peer]


def list_arguments(name: str) -> list[tuple[Any, ...]]:
    """For a function of halotile.ndimage, from the smallest window."""
    if name in ("sobel", "prewitt", "laplace"):
        return [()]
    if name.startswith("gaussian"):
        return [(1,), (8,)]
    if name.startswith(("convolve", "correlate")):
        shapes = [(side,) * (1 if name.endswith("1d") else 2) for side in (3, 9)]
        return [
            (generate_image(9).ravel()[: np.prod(shape)].reshape(shape) / 9,) for shape in shapes
        ]
    return [
        (*{"rank_filter": (2,), "percentile_filter": (30,)}.get(name, ()), size) for size in (3, 9)
    ]


def time_small_arrays() -> None:
    print("\nNumPy, 64 x 64, microseconds. Target: no slower than scipy")
    print(f"{'function':28} halotile     scipy  speed-up")
    image = generate_image(64)
    for name in ndimage.__all__:
        for arguments in list_arguments(name):
            calls = [partial(getattr(m, name), image, *arguments) for m in (ndimage, scipy.ndimage)]
            ours, peer = measure_best_seconds(check_agreement(*calls), 0.02)
            print(
                f"{name:28}{ours * 1e6:9.1f} {peer * 1e6:9.1f} {peer / ours:9.2f} ",
                format_verdict(ours <= peer),
            )


def time_large_arrays(sides: list[int]) -> None:
    threads = halotile.info()["cpu"]["threads"]
    cv2.setNumThreads(threads)
    print(f"\nNumPy, {threads} threads, ms. Target: 2x OpenCV, or within 1.3x of a copy")
    print(" side sigma  halotile    OpenCV      copy  speed-up  of a copy")
    for side in sides:
        image = generate_image(side)
        for sigma in SIGMAS:
            calls = [partial(f, image, sigma) for f in (ndimage.gaussian_filter, blur_with_opencv)]
            ours, peer, copy = measure_best_seconds([*check_agreement(*calls), image.copy], 0.1)
            print(
                f"{side:5} {sigma:5} {ours * 1e3:9.2f} {peer * 1e3:9.2f} {copy * 1e3:9.2f}",
                f"{peer / ours:9.2f} {ours / copy:10.2f} ",
                format_verdict(peer >= 2 * ours or ours <= 1.3 * copy),
            )


def time_gpu_arrays(sides: list[int]) -> None:
    import cupy
    import cupyx.scipy.ndimage

    print("\nCuPy, ms. Target: 3x cupyx.scipy.ndimage")
    print(" side sigma  halotile     cupyx  speed-up")
    for side in sides:
        image = cupy.asarray(generate_image(side))
        for sigma in SIGMAS:
            calls = [
                partial(m.gaussian_filter, image, sigma) for m in (ndimage, cupyx.scipy.ndimage)
            ]
            ours, peer = measure_best_seconds(
                check_agreement(*calls), 0.03, cupy.cuda.Device().synchronize
            )
            print(
                f"{side:5} {sigma:5} {ours * 1e3:9.3f} {peer * 1e3:9.3f} {peer / ours:9.2f} ",
                format_verdict(peer >= 3 * ours),
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sides", type=int, nargs="*", default=[2048, 4096, 8192])
    parser.add_argument("--gpu-sides", type=int, nargs="*", default=[4096, 8192])
    arguments = parser.parse_args()
    time_small_arrays()
    time_large_arrays(arguments.sides)
    if importlib.util.find_spec("cupy") and halotile.info()["gpus"]:
        time_gpu_arrays(arguments.gpu_sides)
    else:
        print("\nThere is no CuPy or no GPU, so GPU arrays are left out.")


if __name__ == "__main__":
    main()
