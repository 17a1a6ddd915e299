"""Times TIFF and stacks beside rasterio, libvips and gdal_translate, and beside HDF5."""

import argparse
import importlib.util
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import h5py
import numpy as np
import tifffile
from inputs import InputSpec

Commands = dict[str, list[object]]
GEOTIFF_TAGS = [
    (33550, "d", 3, (30, 30, 0), True),
    (33922, "d", 6, (0, 0, 0, 399960, 5200020, 0), True),
    (34735, "H", 12, (1, 1, 0, 2, 1024, 0, 1, 1, 3072, 0, 1, 32633), True),
]


def build_command(build: Path, text: str) -> list[object]:
    return [build / "halotile", *text.split(), "--no-sync", "--quiet"]


def run_command(command: list[object]) -> tuple[float, int]:
    """Returns the seconds, and the size of the output, which it removes."""
    start = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    seconds = time.perf_counter() - start
    (output,) = Path().glob("out.*")
    size = output.stat().st_size
    output.unlink()
    return seconds, size


def compare_commands(title: str, commands: Commands, round_count: int) -> None:
    """Prints the medians of interleaved rounds, each as a multiple of the first command's."""
    for name, (program, *_) in list(commands.items()):
        lacks_package = "rasterio" in name and not importlib.util.find_spec("rasterio")
        if lacks_package or not shutil.which(str(program)):
            print(f"{name} is not installed; skipped")
            del commands[name]
    rounds = [list(map(run_command, commands.values())) for _ in range(round_count)]
    results = [
        (statistics.median(s for s, _ in runs), runs[0][1]) for runs in zip(*rounds, strict=True)
    ]
    print(title)
    for name, (seconds, size) in zip(commands, results, strict=True):
        print(
            f"  {name:36} {seconds:7.3f} s {seconds / results[0][0]:6.2f}x"
            f" {size / 2**20:8.1f} MiB {size / results[0][1]:6.3f}x",
            flush=True,
        )


def save_image(side: int) -> None:
    InputSpec((side, side)).write(Path("in.h5"))
    with h5py.File("in.h5") as file:
        tifffile.imwrite("rows.tif", file["data"][...], rowsperstrip=1, extratags=GEOTIFF_TAGS)


def prepare_deflate(options: argparse.Namespace) -> Commands:
    vips_output = "out.tif[tile,tile-width=512,tile-height=512,compression=deflate,predictor=float]"
    peer = [sys.executable, Path(__file__).with_name("tiff_peer.py"), "deflate.tif", "out.tif"]
    return {
        "halotile": build_command(
            options.build, "filter deflate.tif out.tif --gaussian 2 --compress gzip"
        ),
        "rasterio + OpenCV": [*peer, 6],
        "rasterio + OpenCV, level 1": [*peer, 1],
        "libvips": [
            "vips",
            "gaussblur",
            "deflate.tif",
            vips_output,
            2,
            "--min-ampl=0.001",
            "--precision=float",
        ],
    }


def prepare_cog(options: argparse.Namespace) -> Commands:
    peer: list[object] = ["gdal_translate", "-q", "-of", "COG", "deflate.tif", "out.tif"]
    peer += ["--config", "GDAL_NUM_THREADS", "ALL_CPUS", "-co", "NUM_THREADS=ALL_CPUS"]
    deflate = ["-co", "COMPRESS=DEFLATE", "-co", "PREDICTOR=YES", "-co", "RESAMPLING=AVERAGE"]
    return {
        "halotile": build_command(options.build, "convert deflate.tif out.tif --format cog"),
        "gdal_translate": peer,
        "gdal_translate, deflate, predictor": peer + deflate,
    }


def list_filter_commands(build: Path, files: dict[str, str]) -> Commands:
    return {
        name: build_command(build, f"filter {text} --gaussian 2") for name, text in files.items()
    }


def prepare_uncompressed(options: argparse.Namespace) -> Commands:
    subprocess.run(
        list(map(str, build_command(options.build, "convert rows.tif tiles.tif"))), check=True
    )
    files = {
        "HDF5": "in.h5 out.h5",
        "tiles to tiles": "tiles.tif out.tif",
        "strips of one row to tiles": "rows.tif out.tif",
        "strips of one row to HDF5": "rows.tif out.h5",
    }
    return list_filter_commands(options.build, files)


def prepare_slices(options: argparse.Namespace) -> Commands:
    InputSpec((options.slices, options.slice_side, options.slice_side), "uint16").write(
        Path("stack.h5")
    )
    os.mkdir("slices")
    with h5py.File("stack.h5") as file:
        for index, frame in enumerate(file["data"]):
            tifffile.imwrite(f"slices/{index}.tif", np.asarray(frame))
    files = {
        "HDF5": "stack.h5 out.h5",
        "slices to HDF5": "slices/*.tif out.h5",
        "slices to TIFF": "slices/*.tif out.tif",
    }
    return list_filter_commands(options.build, files)


CASES: dict[str, Callable[[argparse.Namespace], Commands]] = {
    "deflate": prepare_deflate,
    "cog": prepare_cog,
    "uncompressed": prepare_uncompressed,
    "slices": prepare_slices,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--build", type=lambda text: Path(text).resolve(), default="build")
    parser.add_argument("--directory", help="for the files; by default, the temporary directory")
    parser.add_argument("--side", type=int, default=16384, help="of the float32 image")
    parser.add_argument("--slices", type=int, default=2000)
    parser.add_argument("--slice-side", type=int, default=512)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.directory) as directory:
        os.chdir(directory)
        if options.cases != ["slices"]:
            save_image(options.side)
        if {"deflate", "cog"} & set(options.cases):
            command = build_command(options.build, "convert rows.tif deflate.tif --compress gzip:4")
            subprocess.run(list(map(str, command)), check=True, capture_output=True)
        for case in options.cases:
            compare_commands(case, CASES[case](options), options.rounds)


if __name__ == "__main__":
    main()
