"""The wheel of `make wheel`, whose path is HALOTILE_WHEEL."""

import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.ndimage
from harness import load_array, run_halotile, save_array

WHEEL = os.environ.get("HALOTILE_WHEEL") and Path(os.environ["HALOTILE_WHEEL"]).resolve()
pytestmark = pytest.mark.skipif(not WHEEL, reason="HALOTILE_WHEEL does not name a wheel")

IMAGE = np.random.default_rng(0).random((200, 300), np.float32)

# Writing the GeoTIFF loads PROJ. The other libraries must still work after that.
SCRIPT = """
import importlib, sys, numpy
modules = {name: importlib.import_module(name) for name in sys.argv[1:]}
halotile, netCDF4 = modules["halotile"], modules["netCDF4"]
with netCDF4.Dataset("in.nc", "w") as file:
    for name in "yx":
        file.createDimension(name, 9)
        file.createVariable(name, "f8", name).units = "m"
        file[name][:] = 500000 + 30 * numpy.arange(9)
    file.createVariable("crs", "i4").crs_wkt = "EPSG:32633"
    file.createVariable("z", "f4", ("y", "x")).grid_mapping = "crs"
    file["z"][:] = 7
for name in ("out.tif", "out.h5"):
    halotile.filter_file("in.nc:/z", name, "--median 3", force=True)
assert (modules["h5py"].File("out.h5")["z"][:] == 7).all()
if "rasterio" in modules:
    assert modules["rasterio"].open("out.tif").crs.to_epsg() == 32633
if "torch" in modules:
    ones = modules["torch"].ones(9, 9, device="cuda" if halotile.info()["gpus"] else "cpu")
    assert halotile.ndimage.maximum_filter(ones, 3).sum() == 81
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    directory = tmp_path_factory.mktemp("site")
    options = ["--quiet", "--no-deps", "--no-index", "--target", directory]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, WHEEL], check=True)
    return directory


def test_size_tag_and_licences(site):
    assert WHEEL.stat().st_size < 100e6
    assert WHEEL.name.endswith("manylinux_2_28_x86_64.whl")
    (licences,) = site.glob("*.dist-info/licenses")
    assert {"hdf5", "libtiff", "proj", "libgomp"} <= {path.name for path in licences.iterdir()}


def test_only_glibc_comes_from_the_system(site):
    for binary in (
        site / "bin/halotile",
        site / "halotile/halotile",
        *site.glob("halotile/libs/*.so"),
    ):
        for line in subprocess.check_output(["ldd", binary], text=True).splitlines():
            assert str(site) in line or re.search(
                r"vdso|ld-linux|statically|lib(c|m|dl|rt|pthread)\.so", line
            )


@pytest.mark.parametrize(
    "storage",
    [{}, {"compression": "gzip", "shuffle": True}, {"chunks": (64, 64), "maxshape": (None, None)}],
)
def test_reads_the_newest_format(site, storage):
    with h5py.File("in.h5", "w", libver="latest") as file:
        file.create_dataset("data", data=IMAGE, **storage).attrs["units"] = "K"
    subprocess.run(
        [site / "bin/halotile", "filter", "in.h5", "out.h5", "--gaussian", "2"], check=True, env={}
    )
    np.testing.assert_allclose(
        load_array("out.h5"), scipy.ndimage.gaussian_filter(IMAGE, 2), atol=1e-5
    )


@pytest.mark.parametrize("codec", ["none", "gzip"])
def test_the_build_under_test_verifies_its_outputs(site, codec):
    """On Debian 12 that build has HDF5 1.10."""
    save_array("in.h5", IMAGE)
    subprocess.run(
        [site / "bin/halotile", "filter", "in.h5", "out.h5", "--box", "3", "--compress", codec],
        check=True,
    )
    run_halotile("verify", "out.h5", "--verify", "all")


@pytest.mark.parametrize("position", range(4))
def test_runs_beside_other_libraries_in_any_order(site, position):
    names = [name for name in ("h5py", "netCDF4", "rasterio", "torch") if find_spec(name)]
    names = names[:: -1 if position % 2 else 1]
    names.insert(position * len(names) // 3, "halotile")
    search_path = os.pathsep.join([str(site), os.environ.get("PYTHONPATH", "")])
    subprocess.run(
        [sys.executable, "-c", SCRIPT, *names],
        env=os.environ | {"PYTHONPATH": search_path},
        check=True,
    )
