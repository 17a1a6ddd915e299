"""An expert's script for a Gaussian of sigma 2 on a GeoTIFF: GDAL's threads decode and encode the
tiles, and a thread pool runs bands through OpenCV.

usage: tiff_peer.py IN OUT DEFLATE_LEVEL
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import cv2
import rasterio

RADIUS, BAND_ROWS = 8, 512


def main(source_path: str, target_path: str, level: str) -> None:
    cv2.setNumThreads(1)
    with rasterio.Env(GDAL_NUM_THREADS="ALL_CPUS"), rasterio.open(source_path) as source:
        values = source.read(1)
        profile = source.profile | {"predictor": 3, "zlevel": level, "num_threads": "ALL_CPUS"}

    def filter_band(top: int) -> Any:
        first = max(top - RADIUS, 0)
        band = values[first : top + BAND_ROWS + RADIUS]
        result = cv2.GaussianBlur(band, (2 * RADIUS + 1,) * 2, 2, borderType=cv2.BORDER_REFLECT)
        return result[top - first :][:BAND_ROWS]

    tops = range(0, len(values), BAND_ROWS)
    with (
        ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool,
        rasterio.open(target_path, "w", **profile) as target,
    ):
        for top, band in zip(tops, pool.map(filter_band, tops), strict=True):
            target.write(band, 1, window=((top, top + len(band)), (0, band.shape[1])))


if __name__ == "__main__":
    main(*sys.argv[1:])
