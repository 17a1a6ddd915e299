"""Coordinates and georeferencing follow --region, --bin and --reduce."""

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
from harness import run_halotile, run_refused, save_array
from numpy.testing import assert_allclose, assert_array_equal
from products import write_bag, write_neon, write_odim, write_tree

TRANSFORM = (500000, 30, 0, 4000000, 0, -20)
OUTPUTS = ["out.nc", "out.zarr"]


@pytest.fixture
def ocean():
    dataset = create_ocean()
    dataset.to_netcdf("in.nc", unlimited_dims=["time"])
    return dataset


@pytest.mark.parametrize("output", OUTPUTS)
def test_region_crops_every_coordinate(ocean, output):
    run_job("filter", "in.nc:/sst", output, "--region", "1:3,2:6,-4:")
    result = open_dataset(output)
    expected = ocean.drop_vars("salt").isel(time=slice(1, 3), lat=slice(2, 6), lon=slice(-4, None))
    xr.testing.assert_equal(result, expected)
    assert "actual_range" not in result.lat.attrs
    assert "geospatial_lat_min" not in result.attrs
    assert result.attrs["title"] == "Océan"
    run_halotile("verify", output)


@pytest.mark.parametrize("output", OUTPUTS)
def test_bins_have_centres_outer_bounds_and_total_areas(ocean, output):
    run_job("filter", "in.nc:/sst", output, "--bin", "3,4")
    result, bins = open_dataset(output), {"lat": 3, "lon": 4, "boundary": "pad"}
    xr.testing.assert_allclose(result.sst, ocean.sst.coarsen(**bins).mean())
    assert_allclose(result.area, ocean.area.coarsen(**bins).sum())
    assert_array_equal(result.lat_bounds, [[60.25, 58.75], [58.75, 57.25], [57.25, 56.75]])
    assert result.lon.dtype == "f4"
    assert result.sst.cell_methods == "time: point lat: lon: mean"


def test_binned_integer_times_become_real_and_labels_are_reported(ocean):
    report = run_job("filter", "in.nc:/sst", "out.nc", "--axes", "time", "--bin", 2)
    result = open_dataset("out.nc")
    assert_array_equal(result.time, [0.5, 2.5])
    assert set(result.coords) == {"time", "lat", "lon", "depth"}
    assert report["not_carried"] == ["the array /label"]
    with netCDF4.Dataset("out.nc") as file:
        assert file.dimensions["time"].isunlimited()


@pytest.mark.parametrize("output", OUTPUTS)
@pytest.mark.parametrize("dimension", ["time", "lat"])
def test_reduction_removes_the_coordinates_of_its_axis(ocean, dimension, output):
    report = run_job("filter", "in.nc:/sst", output, "--reduce", f"max:{dimension}")
    result = open_dataset(output)
    xr.testing.assert_equal(result.sst, ocean.sst.max(dimension))
    assert dimension not in result.dims
    assert (result.sst.units, report["not_carried"]) == ("K", [])
    run_halotile("verify", output)


def test_swath_longitudes_are_averaged_across_the_antimeridian():
    lon, lat = np.tile([178.0, 179, 179.5, -178.5], (4, 1)), np.arange(16.0).reshape(4, 4)
    dims = ("row", "col")
    coordinates = {"lon": (dims, lon, LONGITUDE), "lat": (dims, lat, LATITUDE)}
    packing = {"lat": {"dtype": "i2", "scale_factor": 0.5, "_FillValue": -1}}
    xr.Dataset({"v": (dims, lat)}, coordinates).to_netcdf("in.nc", encoding=packing)
    run_job("filter", "in.nc", "out.nc", "--bin", 2)
    result = open_dataset("out.nc")
    assert_array_equal(result.lon, [[178.5, -179.5]] * 2)
    assert_array_equal(result.lat, result.v)


@pytest.mark.parametrize("source", ["in.tif", "in.nc"])
@pytest.mark.parametrize("output", ["out.tif", "out.nc"])
def test_geotransform_follows_region_and_bins(source, output):
    write_geotiff("in.tif", np.ones((12, 16), "f4"), TRANSFORM)
    run_job("convert", "in.tif", "in.nc")
    run_job("filter", source, output, "--bin", 2, "--region", "2:10,4:16")
    assert read_georeferencing(output) == ((500120, 60, 0, 3999960, 0, -40), 32633)
    if output == "out.nc":
        assert open_dataset(output).spatial_ref.GeoTransform == "500120 60 0 3999960 0 -40"


def test_short_last_bin_keeps_the_grid_regular():
    write_geotiff("in.tif", np.ones((7, 10), "f4"), TRANSFORM)
    run_job("convert", "in.tif", "in.nc")
    run_job("filter", "in.nc", "binned.nc", "--bin", 3)
    run_job("convert", "binned.nc", "out.tif")
    assert read_georeferencing("out.tif") == ((500000, 90, 0, 4000000, 0, -60), 32633)


def test_nexus_axes_and_bin_edges_follow():
    fields = {"d/counts": np.ones((2, 4, 5)), "d/t": [0, 1], "d/y": np.arange(4.0)}
    group = {"NX_class": "NXdata", "signal": "counts", "axes": ["t", "y", "x"], "x_indices": 2}
    write_tree("in.h5", fields | {"d/x": np.arange(6.0)}, {"d": group})
    run_job("filter", "in.h5:/d/counts", "out.h5", "--bin", 2, "--reduce", "sum")
    with h5py.File("out.h5") as file:
        assert list(file["d"].attrs["axes"]) == ["y", "x"]
        assert "x_indices" not in file["d"].attrs
        assert set(file["d"]) == {"counts", "x", "y"}
        assert_array_equal(file["d/y"], [0.5, 2.5])
        assert_array_equal(file["d/x"], [0, 2, 4, 5])


def test_labels_and_voxel_sizes_follow():
    save_array("in.h5", np.ones((3, 4, 4)), {"element_size_um": [2, 0.5, 0.25]})
    with h5py.File("in.h5", "a") as file:
        for dimension, label in zip(file["data"].dims, "zyx", strict=True):
            dimension.label = label
    run_job("filter", "in.h5", "out.h5", "--bin", 2, "--reduce", "max:z")
    with h5py.File("out.h5") as file:
        assert [dimension.label for dimension in file["data"].dims] == ["y", "x"]
        assert_array_equal(file["data"].attrs["element_size_um"], [1, 0.5])


def test_stale_positions_of_a_product_are_dropped_and_reported():
    source = write_odim("in.h5", np.ones((4, 4), "u1"), {"gain": 2}, {"where": {"xscale": 1000}})
    assert run_job("filter", source, "out.h5", "--bin", 2)["not_carried"] == [
        "the metadata in /where"
    ]
    with h5py.File("out.h5") as file:
        assert "where" not in file


def test_neon_positions_become_coordinates():
    source = write_neon("in.h5", np.ones((4, 6, 3), "i2"), {})
    run_job("filter", source, "out.h5", "--region", "2:4,1:3,:")
    with h5py.File("out.h5") as file:
        assert "Metadata" not in file["SERC/Reflectance"]
        assert_array_equal(file["SERC/Reflectance/x"], [368001.5, 368002.5])
        assert_array_equal(file["SERC/Reflectance/y"], [4306997.5, 4306996.5])
    run_job("filter", source, "out.h5", "--region", "2:4,1:3,:")


def test_bag_rows_run_north():
    run_job("convert", write_bag("in.h5", np.ones((3, 4), "f4")), "out.tif")
    assert read_georeferencing("out.tif") == ((-5, 10, 0, -5, 0, 10), None)


def test_last_axes_without_names_are_z_y_and_x():
    save_array("in.h5", np.ones((2, 4, 6, 8)))
    report = run_job("filter", "in.h5", "out.h5", "--axes", "z,y,x", "--bin", "4,3,2")
    assert report["output"]["shape"] == [2, 1, 2, 4]
    create_ocean().to_netcdf("in.nc")
    arguments = ("filter", "in.nc:/sst", "out.nc", "--axes", "z,y,x", "--box", 3)
    assert "its dimensions are time, lat, lon" in run_refused(*arguments, status=2)
