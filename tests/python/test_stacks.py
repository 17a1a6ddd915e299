"""Quoted globs as stacks."""

import os
import resource
import subprocess

import numpy as np
import pytest
from harness import HALOTILE, load_array, run_halotile, run_refused, save_array
from reading import describe_datasets, get_read_error, read_values
from tiff_files import UTM, make_values, open_raster, run_job, save_raster, tifffile

xarray = pytest.importorskip("xarray")
assert_equal = np.testing.assert_array_equal

WRITERS = {
    "tif": tifffile.imwrite,
    "tiff": lambda path, values: tifffile.imwrite(path, values, compression="zlib"),
    "h5": save_array,
    "hdf5": lambda path, values: save_array(path, values, compression="gzip", chunks=True),
}


def save_slices(extension, values):
    os.makedirs("slices", exist_ok=True)
    for index, member in enumerate(values):
        WRITERS[extension](f"slices/s{index}.{extension}", member)
    return f"slices/*.{extension}"


@pytest.mark.parametrize("extension", WRITERS)
@pytest.mark.parametrize(
    ("shape", "axes"),
    [((12, 40, 50), "0,1,2"), ((12, 40, 50), "2,0"), ((3, 2, 5, 9, 8), "0,3,4")],
)
def test_stack_equals_one_file(extension, shape, axes):
    values = make_values(shape)
    pattern = save_slices(extension, values)
    assert describe_datasets(pattern)["/data"]["shape"] == list(shape)
    for source, name in (pattern, "out.h5"), (save_array("in.h5", values), "expected.h5"):
        run_job("filter", source, name, "--gaussian", 1, "--axes", axes, "--band-rows", 16)
    assert load_array("out.h5").tobytes() == load_array("expected.h5").tobytes()
    run_halotile("verify", "out.h5")


def test_vectors_stack_into_rows():
    values = make_values((3, 9))
    assert_equal(read_values(save_slices("h5", values) + ":/data"), values)


def test_natural_order():
    names = ["a2", "a09", "a010", "a11b2", "a11b10", "a100", "b1"]
    for index, name in enumerate(names):
        tifffile.imwrite(f"{name}.tif", np.full((1, 1), index, "u1"))
    assert_equal(read_values("*.tif").ravel(), range(len(names)))


def test_existing_file_is_no_pattern():
    tifffile.imwrite("a1.tif", np.zeros((2, 2), "u1"))
    tifffile.imwrite("a[1].tif", np.ones((2, 2), "u1"))
    assert_equal(read_values("a[1].tif"), np.ones((2, 2)))
    assert "no file matches b*.tif" in get_read_error("b*.tif")


@pytest.mark.parametrize("extension", ["tif", "h5"])
def test_more_files_than_descriptors(extension):
    values = make_values((140, 4, 5), "uint8")
    subprocess.run(
        [HALOTILE, "convert", save_slices(extension, values), "out.tif", "--threads", "2"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64)),
        check=True,
    )
    assert_equal(tifffile.imread("out.tif"), values)


@pytest.mark.parametrize("extension", ["tif", "h5"])
@pytest.mark.parametrize(
    "other", [np.zeros((4, 6), "f4"), np.zeros((4, 5), "f8"), np.zeros((2, 4, 5), "f4")]
)
def test_unequal_slices_are_refused(extension, other):
    pattern = save_slices(extension, [np.zeros((4, 5), "f4")] * 2 + [other])
    line = get_read_error(pattern)
    assert f"slices/s2.{extension}" in line and "differ in shape" in line


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"nodata": 5}, "no-data value"),
        ({"members": {"scales": [2]}}, "scale"),
        ({"crs": "EPSG:32634"}, "coordinate system"),
        ({"transform": ~UTM["transform"]}, "geotransform"),
    ],
)
def test_slices_of_another_meaning_are_refused(change, cause):
    save_raster("a.tif", np.eye(4), **UTM)
    save_raster("b.tif", np.eye(4), **UTM | change)
    assert f"b.tif has another {cause} than a.tif" in get_read_error("?.tif")


def test_geotiffs_stack_into_bands():
    for name in "abc":
        save_raster(f"{name}.tif", np.eye(4), nodata=0, **UTM)
    run_job("convert", "?.tif", "out.tif")
    with open_raster("out.tif") as raster:
        assert (raster.count, raster.nodata, raster.transform) == (3, 0, UTM["transform"])


def test_output_is_never_a_slice():
    pattern = save_slices("tif", make_values((3, 4, 5)))
    assert "s1.tif" in run_refused("convert", pattern, "slices/s1.tif", "--force", status=2)


def test_verify_notices_a_new_slice():
    values = make_values((4, 4, 5))
    run_job("filter", save_slices("tif", values[:3]), "out.tif", "--box", 3)
    save_slices("tif", values)
    assert subprocess.run([HALOTILE, "verify", "out.tif"], capture_output=True).returncode != 0


def save_days(scales):
    for day, scale in enumerate(scales):
        coordinates = {"time": [day], "y": [1.0, 2.0], "x": [5.0, 6.0, 7.0]}
        data = (tuple(coordinates), np.full((1, 2, 3), day, "i2"), {"scale_factor": scale})
        coordinates |= {"run": day, "height": 2}
        xarray.Dataset({"t": data}, coordinates).to_netcdf(f"day{day}.nc")


def test_coordinates_that_differ_are_not_carried():
    save_days([2.0, 2.0])
    omitted = str(run_job("convert", "day*.nc", "out.nc")["not_carried"])
    assert "/time" in omitted and "/run" in omitted
    result = xarray.load_dataset("out.nc")
    assert sorted(result.coords) == ["height", "x", "y"]
    assert_equal(result["t"][:, 0, 0, 0], [0, 2])


def test_slices_of_another_packing_are_refused():
    save_days([2.0, 3.0])
    assert "day1.nc has another packing" in get_read_error("day*.nc")
