"""`convert` keeps stored values and metadata between formats, or names what it cannot carry."""

from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
from grid_files import (
    LATITUDE,
    LONGITUDE,
    create_ocean,
    open_dataset,
    read_georeferencing,
    run_job,
    write_geotiff,
    xr,
)
from harness import load_array, run_halotile, run_refused, save_array
from numpy.testing import assert_allclose, assert_array_equal
from products import write_netcdf, write_odim, write_tree
from reading import read_values

STORED = np.arange(-6, 6, dtype="i2").reshape(3, 4)


def convert_through(source, *paths):
    for path in paths:
        report = run_job("convert", source, path)
        run_halotile("verify", path, "--verify", "all")
        source = path
    return report


@pytest.mark.parametrize("paths", [["out.nc"], ["a.zarr"], ["a.zarr", "out.nc"]])
def test_dataset_is_converted_whole(paths):
    dataset = create_ocean()
    dataset["tide"] = dataset.salt[:, 0, 0].drop_vars(["lat", "lon"])
    dataset = dataset.assign(gravity=9.81, ship=("crew", ["Ana", "Bo"])).assign_coords(
        unused=[1, 2]
    )
    dataset.sst.attrs["ancillary_variables"] = "salt"
    packing = {"dtype": "i2", "scale_factor": 0.01, "add_offset": 5.0, "_FillValue": -99}
    dataset.to_netcdf("in.nc", encoding={"sst": packing})
    assert convert_through("in.nc", *paths)["not_carried"] == []
    result = open_dataset(paths[-1])
    assert len(result.attrs.pop("history").splitlines()) == len(paths)
    for variable in result.variables.values():
        variable.attrs = {k: v for k, v in variable.attrs.items() if not k.startswith("halotile")}
    xr.testing.assert_identical(result, open_dataset("in.nc"))
    assert result.sst.encoding["dtype"] == "i2"
    convert_through("in.nc", *paths)  # --force recognizes all that the first run wrote


def test_chunks_of_variables_with_fewer_axes_follow_their_dimensions():
    dataset = create_ocean()
    dataset.assign(zonal=dataset.salt.mean("lon"), tide=dataset.salt[:, 0, 0]).to_netcdf("in.nc")
    run_job("convert", "in.nc", "out.nc", "--chunks", "4x2x3")
    with h5py.File("out.nc") as file:
        assert [file[name].chunks for name in ("sst", "zonal", "tide")] == [(4, 2, 3), (4, 2), (4,)]


@pytest.mark.parametrize("paths", [["copy.h5"], ["a.zarr", "copy.h5"], ["a.tif", "copy.h5"]])
@pytest.mark.parametrize(
    "attrs",
    [
        {"scale_factor": 0.5, "add_offset": 3.0, "_FillValue": np.int16(-6)},
        {"_FillValue": np.int16(0), "missing_value": np.int16([1, 2])},
        {"valid_range": np.int16([-2, 3])},
        {"Data_Ignore_Value": 4, "valid_min": np.int16(-4)},
    ],
)
def test_stored_values_keep_their_meaning(attrs, paths):
    convert_through(save_array("in.h5", STORED, attrs), *paths)
    assert_array_equal(load_array("copy.h5"), STORED, strict=True)
    assert_array_equal(read_values("copy.h5"), read_values("in.h5"))


def test_floats_keep_their_marker_and_their_bits():
    values = np.uint32([[0x7FC00123, 0x80000000], [0xC61C3C00, 1]]).view("f4")
    convert_through(save_array("in.h5", values, {"_FillValue": values[1, 0]}), "a.zarr", "b.h5")
    with h5py.File("b.h5") as file:
        assert file["data"][...].tobytes() == values.tobytes()
        assert file["data"].attrs["_FillValue"] == -9999


def test_netcdf_integers_and_packing_keep_their_types():
    with netCDF4.Dataset("in.nc", "w") as file:
        file.createDimension("n", 3)
        file.createVariable("plain", "i2", ("n", "n"))[:] = 1
        file.createVariable("packed", "i2", ("n", "n")).scale_factor = np.float32(0.1)
    run_job("convert", "in.nc", "out.nc")
    with netCDF4.Dataset("out.nc") as file:
        assert "_FillValue" not in file["plain"].ncattrs()
        assert file["packed"].scale_factor.dtype == "f4"


def test_radar_marker_that_means_zero_is_kept_or_reported():
    what = {"quantity": "RATE", "gain": 0.5, "offset": 1, "nodata": 255, "undetect": 0}
    source = write_odim("in.h5", np.uint8([[0, 4, 255]]), what)
    convert_through(source, "copy.h5")
    assert_array_equal(read_values("copy.h5"), [[0, 3, np.nan]])
    assert "the marker 0, which means 0" in convert_through(source, "a.zarr")["not_carried"]


def test_pixel_mask_is_reported():
    datasets = {"d/data": STORED, "d/pixel_mask": np.uint8(STORED > 3)}
    write_tree("in.h5", datasets, {"d": {"NX_class": "NXdetector"}})
    summary = run_halotile("convert", "in.h5", "out.h5").stderr
    assert "not carried" in summary
    assert "the mask /d/pixel_mask" in summary
    assert_array_equal(load_array("out.h5", "d/data"), STORED, strict=True)


@pytest.mark.parametrize(
    ("transform", "code"),
    [
        ((500000, 30, 0, 4000000, 0, -20), 32633),
        ((-10, 0.1, 0, 40, 0, 0.2), 4326),
        ((500000, 30, 5, 4000000, 5, -30), 32633),
    ],
    ids=["north-up", "south-up", "rotated"],
)
@pytest.mark.parametrize("middle", ["a.nc", "a.h5", "a.zarr"])
def test_georeferencing_survives_a_round_trip(transform, code, middle):
    write_geotiff("in.tif", STORED, transform, f"EPSG:{code}", nodata=-6)
    convert_through("in.tif", middle, "out.tif")
    assert read_georeferencing("out.tif") == (transform, code)
    result = open_dataset(middle, **({"engine": "netcdf4"} if middle == "a.h5" else {}))
    assert result.data.dims == ("y", "x")
    assert_array_equal(result.data, np.where(STORED == -6, np.nan, STORED))
    if transform[2] == 0:
        assert_allclose(result.y, transform[3] + transform[5] * (np.arange(3) + 0.5))
        assert result.x.units == ("m" if code == 32633 else "degrees_east")


@pytest.mark.parametrize("order", [("lat", "lon"), ("lon", "lat")])
def test_coordinates_give_a_geotransform(order):
    points = {"lat": ([1, 2, 3], LATITUDE), "lon": ([178, 180, -178, -176], LONGITUDE)}
    run_job("convert", write_netcdf("in.nc", {name: points[name] for name in order}), "out.tif")
    expected = (177, 2, 0, 0.5, 0, 1) if order[0] == "lat" else (177, 0, 2, 0.5, 1, 0)
    assert read_georeferencing("out.tif") == (expected, 4326)


def test_kilometres_become_the_units_of_the_crs():
    km = {"units": "km"}
    points = {"y": ([4000, 3999], km | {"axis": "Y"}), "x": ([500, 501], km | {"axis": "X"})}
    with netCDF4.Dataset(write_netcdf("in.nc", points, {"grid_mapping": "crs"}), "a") as file:
        wkt = pytest.importorskip("pyproj").CRS(32633).to_wkt()
        file.createVariable("crs", "S1").crs_wkt = wkt
    run_job("convert", "in.nc", "out.tif")
    assert read_georeferencing("out.tif") == ((499500, 1000, 0, 4000500, 0, -1000), 32633)


def test_json_attributes_get_hdf5_types():
    attrs = {
        "flag": True,
        "counts": [1, 2],
        "mixed": [1, 2.5],
        "names": ["a", "é"],
        "map": {"k": 1},
    }
    xr.Dataset({"v": (("y", "x"), STORED, attrs)}).to_zarr("in.zarr", consolidated=False)
    run_job("convert", "in.zarr", "out.nc")
    with netCDF4.Dataset("out.nc") as file:
        variable = file["v"]
        assert (variable.flag, variable.names, variable.map) == (1, ["a", "é"], '{"k": 1}')
        assert (variable.counts.dtype, variable.mixed.tolist()) == ("i8", [1, 2.5])


def test_attribute_that_json_cannot_hold_is_reported():
    save_array("in.h5", STORED, {"impedance": 1 + 2j})
    assert run_job("convert", "in.h5", "out.zarr")["not_carried"] == ["the attribute impedance"]


@pytest.mark.parametrize(
    ("header", "name", "command"),
    [
        (b"SIMPLE  =                    T", "FITS", "gdal_translate"),
        (b"CDF\x01", "netCDF-3", "nccopy"),
        (b"\x0e\x03\x13\x01", "HDF4", "h4toh5"),
        (b"GRIB\0\0\0\x02", "GRIB", "cdo"),
        (b"HTRA10 KWBC 010000\r\r\nGRIB\0\0\0\x01", "GRIB", "cdo"),
    ],
)
def test_foreign_formats_are_refused_by_name(header, name, command):
    Path("in.dat").write_bytes(header.ljust(2880))
    for arguments in ("convert", "in.dat", "out.h5"), ("info", "in.dat"):
        message = run_refused(*arguments, status=1)
        assert name in message
        assert command in message


def test_url_is_refused():
    assert "is a URL" in run_refused("convert", "file:///absent/in.zarr", "out.h5", status=2)


def test_format_option_must_agree_with_the_extension():
    save_array("in.h5", STORED)
    assert "--format" in run_refused("convert", "in.h5", "out.tif", "--format", "hdf5", status=2)
    run_job("convert", "in.h5", "out.dat", "--format", "tiff")
    assert Path("out.dat").read_bytes().startswith(b"II")
