"""Every command that the manual and --help show, run in order on small sample files."""

import os
import re
import subprocess
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
import tifffile
from cluster import MPI_ENVIRONMENT, mpi_is_missing
from harness import BUILD, ROOT, count_gpus, run_halotile, save_array

RUNNABLE = ("halotile ", "build/halotile ", "mpirun ", "printf ", "echo ")
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
COMMANDS = ["filter", "convert", "sum", "generate", "preview", "info", "verify", "join", "bench"]


@pytest.fixture(autouse=True)
def sample_files(enter_temporary_directory):
    random = np.random.default_rng(0)
    for name in ("in.h5", "big.h5", "a.h5", "b.h5"):
        save_array(name, random.random((600, 800), np.float32))
    save_array("stack.h5", random.integers(0, 4096, (4, 200, 300), "u2"))
    is_missing = random.random((200, 300)) < 0.05
    counts = random.integers(0, 1000, is_missing.shape)
    with h5py.File("frames.h5", "w") as file:
        file["entry/data/data"] = np.where(is_missing, 2**32 - 1, counts).astype("u4")[None]
    save_array("counts.h5", counts.astype("u2"))
    with h5py.File("scan.h5", "w") as file:
        file.attrs["Conventions"] = "ODIM_H5/V2_2"
        file["dataset1/data1/data"] = counts.astype("u1")
        file.create_group("dataset1/data1/what").attrs.update(gain=0.5, offset=-32, nodata=255)
    with h5py.File("terrain.h5", "w") as file:
        file["elevation"] = np.where(is_missing, -32768, counts).astype("i2")
        file["elevation"].attrs.update(scale_factor=0.5, _FillValue=np.int16(-32768))
    with netCDF4.Dataset("sst.nc", "w") as file:
        for name, length in zip(("lat", "lon"), is_missing.shape, strict=True):
            file.createDimension(name, length)
            file.createVariable(name, "f4", name)[:] = np.arange(length) / 4
        file.createVariable("sst", "f4", ("lat", "lon"))[:] = np.ma.array(counts, mask=is_missing)
    with netCDF4.Dataset("series.nc", "w") as file:
        for name, length in (("time", 12), ("lat", 32), ("lon", 48)):
            file.createDimension(name, length)
            file.createVariable(name, "f4", name)[:] = np.arange(length)
        file.createVariable("t2m", "f4", ("time", "lat", "lon"))[:] = 280
    # ModelPixelScale, ModelTiepoint, and the GeoKeys of EPSG:4326.
    geo_keys = 1, 1, 0, 2, 1024, 0, 1, 2, 2048, 0, 1, 4326
    tags = [
        (33550, "d", 3, (0.001, 0.001, 0)),
        (33922, "d", 6, (0, 0, 0, 7, 46, 0)),
        (34735, "H", 12, geo_keys),
    ]
    for name in ("dem.tif", "scene.tif"):
        tifffile.imwrite(name, counts.astype("i2"), extratags=tags, metadata=None)
    cells = random.integers(0, 4096, (3, 120, 130), "u2")
    tifffile.imwrite("cells.tif", cells, imagej=True, metadata={"axes": "ZYX"})
    Path("slices").mkdir()
    for index, frame in enumerate(cells):
        tifffile.imwrite(f"slices/{index}.tif", frame)
    Path("taps.txt").write_text("0.25 0.5 0.25\n")
    Path("mask.txt").write_text("0 1 0\n1 4 1\n0 1 0\n")
    Path("build").symlink_to(BUILD)


def extract_commands(page):
    blocks = re.findall(r"^ *```(?:sh|bash)\n(.*?)^ *```", page.read_text(), re.S | re.M)
    lines = (line.strip() for line in "".join(blocks).replace("\\\n", " ").splitlines())
    return [line for line in lines if line.startswith(RUNNABLE)]


def shrink_shapes(line):
    def shrink(shape):
        return re.sub(r"\d+", lambda length: str(min(int(length[0]), 512)), shape[0])

    return re.sub(r"--shape[ =][\dx]+", shrink, line)


def run_lines(lines):
    env = {**os.environ, **MPI_ENVIRONMENT, "PATH": f"{BUILD}:{os.environ['PATH']}"}
    for line in lines:
        if ("cuda" in line and not count_gpus()) or ("mpirun" in line and mpi_is_missing()):
            continue
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", shrink_shapes(line)],
            capture_output=True,
            text=True,
            env=env,
            timeout=300,
        )
        assert done.returncode == 0, f"{line}\n{done.stderr}"


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if page.exists() and extract_commands(page)],
    ids=lambda p: p.name,
)
def test_commands_in_the_manual(page):
    run_lines(extract_commands(page))


def test_examples_in_help():
    for command in COMMANDS:
        examples = re.findall(r"^  (halotile .*)", run_halotile(command, "--help").stdout, re.M)
        assert examples
        run_lines(examples)


def test_the_manual_names_every_option():
    manual = (ROOT / "docs/commands.md").read_text()
    for command in COMMANDS:
        for option in re.findall(r"^  (--[\w-]+)", run_halotile(command, "--help").stdout, re.M):
            assert re.search(rf"`{option}[ `]", manual), option
