"""The attributes and coordinates of outputs."""

import json
import os
import struct
import subprocess
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
import xarray
from harness import load_array, run_halotile, run_refused, save_array

BLUR = ("--gaussian", 1)
STORED = np.random.default_rng(1).integers(0, 3000, (3, 20, 20), np.int16)


def add_variable(group, name, dtype, dims, values=None, storage=None, **attributes):
    variable = group.createVariable(name, dtype, dims, **(storage or {}))
    variable.set_auto_maskandscale(False)
    variable.setncatts(attributes)
    if values is not None:
        variable[...] = values


def save_netcdf(path, file_format="NETCDF4"):
    """A square grid, so that only its scales distinguish its axes."""
    with netCDF4.Dataset(path, "w", format=file_format) as file:
        file.setncatts({"title": "sea surface", "history": "made by a model"})
        for name, length in {"unused": 5, "x": 20, "y": 20, "time": None, "side": 2}.items():
            file.createDimension(name, length)
        grid = np.arange(400.0).reshape(20, 20)
        add_variable(file, "unrelated", "f4", ("unused",), np.ones(5))
        add_variable(
            file, "time", "f8", ("time",), [1, 2, 3], units="days since 2000-01-01", bounds="spans"
        )
        add_variable(file, "spans", "f8", ("time", "side"), [[0, 1], [1, 2], [2, 3]])
        add_variable(file, "x", "f4", ("x",), np.arange(20), units="m", valid_min=np.float32(0))
        add_variable(file, "y", "f4", ("y",), -np.arange(20), units="m")
        add_variable(file, "lat", "f8", ("y", "x"), grid, {"zlib": True}, units="degrees_north")
        add_variable(file, "crs", "i4", (), grid_mapping_name="polar_stereographic")
        described = {"units": "K", "standard_name": "sea_surface_temperature", "long_name": "SST"}
        packed = {"scale_factor": 0.01, "add_offset": 273.0, "valid_range": np.int16([0, 2900])}
        linked = {"coordinates": "lat", "grid_mapping": "crs", "ancillary_variables": "unrelated"}
        attributes = described | packed | linked | {"actual_range": [273.0, 302.0]}
        add_variable(
            file, "sst", "i2", ("time", "y", "x"), STORED, {"fill_value": -1}, **attributes
        )


def assert_matches_input(path, name="sst", group=None):
    with (
        xarray.open_dataset("in.nc", decode_coords="all") as before,
        xarray.open_dataset(path, decode_coords="all", group=group) as after,
    ):
        assert after[name].dims == ("time", "y", "x")
        assert set(after.variables) == {name, "time", "spans", "x", "y", "lat", "crs"}
        for coordinate in set(after.variables) - {name}:
            assert after[coordinate].variable.identical(before[coordinate].variable)
        assert after[name].attrs["units"] == "K"
        assert np.array_equal(after[name].isnull(), STORED > 2900)
    header = subprocess.run(["ncdump", path], check=True, capture_output=True, text=True).stdout
    assert f"float {name}(time, y, x)" in header


@pytest.mark.parametrize("file_format", ["NETCDF4", "NETCDF4_CLASSIC"])
@pytest.mark.parametrize("storage", [(), ("--compress", "gzip")])
def test_netcdf_keeps_dimensions_and_coordinates(file_format, storage):
    save_netcdf("in.nc", file_format)
    for _ in range(2):
        run_halotile("filter", "in.nc:/sst", "out.nc", *BLUR, *storage, "--force")
    assert_matches_input("out.nc")
    with netCDF4.Dataset("out.nc", "a") as file:
        kept = {"units", "standard_name", "long_name", "coordinates", "grid_mapping"}
        assert set(file["sst"].ncattrs()) == kept | {"_FillValue", "halotile_recipe"}
        assert np.array_equal(file["sst"][...].mask, STORED > 2900)
        assert file.title == "sea surface"
        earlier, added = file.history.split("\n")
        assert earlier == "made by a model"
        assert "--gaussian 1" in added
        add_variable(file, "later", "f4", ("y", "x"), np.ones((20, 20)))


def test_renamed_dataset_keeps_coordinates():
    save_netcdf("in.nc")
    run_halotile("filter", "in.nc:/sst", "out.nc:/smooth", *BLUR)
    assert_matches_input("out.nc", "smooth")
    assert "/lat" in run_refused("filter", "in.nc:/sst", "other.nc:/lat", *BLUR, status=2)


@pytest.mark.parametrize("join", [(), ("--virtual",)])
def test_join_keeps_metadata(join):
    save_netcdf("in.nc")
    for shard in ("0/2", "1/2"):
        run_halotile("filter", "in.nc:/sst", "out.nc", *BLUR, "--shard", shard)
    run_halotile("join", "out.nc", *join)
    assert_matches_input("out.nc")
    with netCDF4.Dataset("out.nc") as file:
        assert len(file.history.split("\n")) == 2
        assert not file.groups


@pytest.mark.parametrize(("name", "group"), [("", "ocean"), (":/v", None), (":/a/b/v", "a/b")])
def test_coordinates_are_visible_from_moved_dataset(name, group):
    with netCDF4.Dataset("in.nc", "w") as file:
        ocean = file.createGroup("ocean")
        for owner, axis in ((file, "y"), (ocean, "x")):
            owner.createDimension(axis, 20)
            add_variable(owner, axis, "f4", (axis,), np.arange(20))
        add_variable(ocean, "v", "f4", ("y", "x"), STORED[0])
    for _ in range(2):
        run_halotile("filter", "in.nc", f"out.nc{name}", *BLUR, "--force")
    with xarray.open_dataset("out.nc", group=group) as after:
        assert after["v"].dims == ("y", "x")
        assert np.array_equal(after["x"], np.arange(20))


def test_string_coordinates_are_copied():
    with netCDF4.Dataset("in.nc", "w") as file:
        for name, length in {"station": 2, "letters": 3, "time": 20}.items():
            file.createDimension(name, length)
        add_variable(
            file,
            "station",
            "S1",
            ("station", "letters"),
            np.array([list("abc"), list("xyz")], "S1"),
        )
        add_variable(file, "label", str, ("station",), np.array(["north", "süd"], object))
        add_variable(file, "v", "f4", ("station", "time"), STORED[0, :2], coordinates="label")
    run_halotile("filter", "in.nc:/v", "out.nc", *BLUR)
    with xarray.open_dataset("out.nc") as after:
        assert after["v"].dims == ("station", "time")
        assert list(after["station"].values) == [b"abc", b"xyz"]
        assert list(after["label"].values) == ["north", "süd"]


@pytest.mark.parametrize(("name", "group"), [("", "ocean"), (":/v", None)])
def test_netcdf_reads_enum_coordinate(name, group):
    with netCDF4.Dataset("in.nc", "w") as file:
        ocean = file.createGroup("ocean")
        ocean.createDimension("x", 20)
        dtype = ocean.createEnumType("u1", "surface_t", {"sea": 0, "ice": 1})
        add_variable(ocean, "surface", dtype, ("x",), np.arange(20, dtype="u1") % 2)
        add_variable(ocean, "v", "f4", ("x", "x"), STORED[0], coordinates="surface")
    for _ in range(2):
        run_halotile("filter", "in.nc", f"out.nc{name}", *BLUR, "--force")
    with netCDF4.Dataset("out.nc") as file:
        surface = (file[group] if group else file)["surface"]
        assert (surface.datatype.name, surface.datatype.enum_dict) == (
            "surface_t",
            {"sea": 0, "ice": 1},
        )
        assert np.array_equal(surface[...], np.arange(20) % 2)


def test_cell_measures_and_formula_terms_are_copied():
    with netCDF4.Dataset("in.nc", "w") as file:
        for name, length in {"level": 3, "x": 20}.items():
            file.createDimension(name, length)
        add_variable(
            file, "level", "f4", ("level",), [1, 2, 3], formula_terms="sigma: level ps: ground"
        )
        for name in ("ground", "cell_area", "area"):
            add_variable(file, name, "f4", ("x", "x"), STORED[1])
        add_variable(file, "v", "f4", ("level", "x", "x"), STORED, cell_measures="area: cell_area")
    run_halotile("filter", "in.nc:/v", "out.nc", *BLUR)
    with netCDF4.Dataset("out.nc") as file:
        assert set(file.variables) == {"v", "level", "ground", "cell_area"}


def test_linked_nexus_axes_keep_their_names():
    save_array("motor.h5", np.arange(20.0), {"units": "mm"})
    with h5py.File("in.h5", "w") as file:
        file["beamline/angle"] = np.arange(3.0)
        file["beamline/height"] = -np.arange(20.0)
        plot = file.create_group("plot")
        plot.attrs.update(signal="counts", axes=["angle", "y", "x"])
        plot["counts"] = STORED
        plot["angle"] = file["beamline/angle"]
        plot["y"] = h5py.SoftLink("/beamline/height")
        plot["x"] = h5py.ExternalLink("motor.h5", "data")
    for _ in range(2):
        run_halotile("filter", "in.h5", "out.h5", *BLUR, "--force")
    with h5py.File("in.h5") as before, h5py.File("out.h5") as after:
        for axis in after["plot"].attrs["axes"]:
            assert np.array_equal(after["plot"][axis], before["plot"][axis])
        assert after["plot/x"].attrs["units"] == "mm"
        assert after["plot/x"].file == after


@pytest.mark.parametrize("is_scale", [False, True])
def test_unreadable_coordinate_is_rejected(is_scale):
    with h5py.File(save_array("in.h5", STORED[0]), "r+") as file:
        x = file.create_dataset("x", data=np.arange(20.0))
        layout_message = struct.pack(
            "<BBQ", 3, 1, x.id.get_offset()
        )  # version, contiguous, address
        if is_scale:
            x.make_scale()
            file["data"].dims[1].attach_scale(x)
        else:
            file["data"].attrs["coordinates"] = "x"
    Path("in.h5").write_bytes(
        Path("in.h5").read_bytes().replace(layout_message, b"\x63" + layout_message[1:])
    )
    line = run_refused("filter", "in.h5:/data", "out.h5", *BLUR, "--dry-run", status=1)
    assert "coordinate in.h5:/x" in line and "too new" in line


def test_scale_after_deleted_scale_is_attached():
    with h5py.File(save_array("in.h5", STORED[0]), "r+") as file:
        for name in ("gone", "x"):
            file[name] = np.arange(20.0)
            file[name].make_scale()
            file["data"].dims[1].attach_scale(file[name])
        del file["gone"]
    run_halotile("filter", "in.h5", "out.h5", *BLUR)
    with h5py.File("out.h5") as file:
        assert [scale.name for scale in file["data"].dims[1].values()] == ["/x"]


def test_derivative_drops_units():
    save_netcdf("in.nc")
    run_halotile("filter", "in.nc:/sst", "out.nc", "--gradient", 1)
    with netCDF4.Dataset("out.nc") as file:
        assert not {"units", "standard_name"} & set(file["sst"].ncattrs())
        assert file["x"].units == "m"


def test_input_valid_range_does_not_mask_output():
    save_array("in.h5", np.float32([[10, 10, 40]]), {"valid_range": np.float32([5, 50])})
    run_halotile("filter", "in.h5", "out.h5", "--highpass", 1)
    with netCDF4.Dataset("out.h5") as file:
        assert not np.ma.is_masked(file["data"][...])


@pytest.mark.parametrize(
    ("attributes", "options", "fill"),
    [
        ({}, (), None),
        ({}, ("--fill-value", 7), 7),
        ({"_FillValue": np.int16(-1)}, (), -1),
        ({}, ("--nodata", 9), 9),
    ],
)
def test_integer_fill_value_is_declared(attributes, options, fill):
    save_array("in.h5", STORED[0], attributes)
    run_halotile("filter", "in.h5", "out.h5", "--max", 3, *options)
    with h5py.File("out.h5") as file:
        declared = file["data"].attrs.get("_FillValue")
        assert declared == fill
        assert fill is None or (declared.dtype == np.int16 and file["data"].fillvalue == fill)


def test_attributes_of_every_type_are_copied():
    kept = {
        "text": 'a "quoted"\nline, é',
        "bytes": np.bytes_(b"\xff\xfe"),
        "texts": np.array(["a", "bc"], object),
        "large": np.arange(50000.0),
        "swapped": np.array([1, 2], ">i2"),
        "record": np.array([(1, 2.5)], [("n", "i4"), ("x", "f8")]),
        "flag": np.True_,
    }
    stale = {"MATLAB_class": "single", "min": 0, "_QuantizeBitRoundNumberOfSignificantBits": 9}
    with h5py.File("in.h5", "w", libver=("v110", "v110")) as file:
        file["a/b/data"] = STORED[0]
        for name in ("/", "a", "a/b", "a/b/data"):
            file[name].attrs.update(kept | {"nothing": h5py.Empty("f4"), "self": file.ref})
        file["a/b/data"].attrs.update(stale)
    run_halotile("filter", "in.h5", "out.h5", *BLUR)
    with h5py.File("out.h5") as file:
        for name in ("/", "a", "a/b", "a/b/data"):
            attributes = file[name].attrs
            assert set(attributes) - {"history", "halotile_recipe"} == set(kept) | {"nothing"}
            assert attributes["swapped"].dtype == ">i2"
            for key, value in kept.items():
                assert np.array_equal(attributes[key], value), key
    subprocess.run(["h5dump", "out.h5"], check=True, capture_output=True)


def test_newest_attribute_format_is_copied_or_rejected_early():
    with h5py.File("in.h5", "w", libver="latest") as file:
        file["data"] = STORED[0]
        file.attrs["record"] = np.array([(1, True)], [("n", "i4"), ("flag", "?")])
    command = ("filter", "in.h5", "out.h5", *BLUR)
    if json.loads(run_halotile("info", "--json").stdout)["hdf5"][0] < h5py.version.hdf5_version[0]:
        assert "too new" in run_refused(*command, "--dry-run", status=1)
        return
    run_halotile(*command)
    with h5py.File("out.h5") as file:
        assert file.attrs["record"].tolist() == [(1, True)]
    subprocess.run(["h5dump", "out.h5"], check=True, capture_output=True)


def test_virtual_and_external_coordinates_are_copied():
    grid = np.arange(1100 * 1000.0).reshape(1100, 1000)
    save_array("grid.h5", grid)
    layout = h5py.VirtualLayout(grid.shape, grid.dtype)
    layout[...] = h5py.VirtualSource("grid.h5", "data", grid.shape)
    save_array("in.h5", np.zeros(grid.shape, np.uint8), {"coordinates": "lat x"})
    with h5py.File("in.h5", "a") as file:
        file.create_virtual_dataset("lat", layout)
        file.create_dataset("x", data=grid[0], external="x.raw")
    run_halotile("filter", "in.h5", "out.h5", *BLUR, "--no-sync")
    os.remove("grid.h5")
    assert "grid.h5" in run_refused("filter", "in.h5", "again.h5", *BLUR, status=1)
    os.remove("x.raw")
    with h5py.File("out.h5") as file:
        assert np.array_equal(file["lat"], grid)
        assert np.array_equal(file["x"], grid[0])


@pytest.mark.parametrize(
    ("pattern", "name"),
    [("SS_MODIS*", "sea_surface_temperature"), ("*Cloud_Top_Height.nc", "HT"), ("noy_*", "noy")],
)
def test_public_netcdf_files(pattern, name):
    if "HALOTILE_CORPUS" not in os.environ:
        pytest.skip("HALOTILE_CORPUS names no directory of public files")
    (path,) = Path(os.environ["HALOTILE_CORPUS"]).glob(pattern)
    run_halotile("filter", f"{path}:/{name}", "out.nc", *BLUR, "--compress", "gzip")
    subprocess.run(["ncdump", "-h", "out.nc"], check=True, capture_output=True)
    with (
        xarray.open_dataset(path, decode_times=False) as before,
        xarray.open_dataset("out.nc", decode_times=False) as after,
    ):
        assert after[name].dims == before[name].dims
        assert after[name].attrs["units"] == before[name].attrs["units"]
        for coordinate in (
            *before[name].dims,
            *before[name].encoding.get("coordinates", "").split(),
        ):
            assert after[coordinate].variable.identical(before[coordinate].variable)


@pytest.mark.parametrize("storage", [(), ("--compress", "gzip")])
@pytest.mark.parametrize("shards", [(), ("0/2", "1/2")])
def test_unlimited_dimension_accepts_records(storage, shards):
    save_netcdf("in.nc")
    with netCDF4.Dataset("in.nc", "a") as file:
        add_variable(file, "label", str, ("time",), np.array(["a", "b", "c"], object))
        file["sst"].coordinates = "lat label"
    for options in [("--shard", shard) for shard in shards] or [()]:
        run_halotile("filter", "in.nc:/sst", "out.nc", *BLUR, *storage, *options)
    if shards:
        run_halotile("join", "out.nc")
    expected = load_array("out.nc", "sst")
    with netCDF4.Dataset("out.nc", "a") as file:
        assert file.dimensions["time"].isunlimited()
        for name, record in {"time": 9, "spans": [8, 9], "label": "z", "sst": STORED[0]}.items():
            file[name][4] = record
    skipped = np.full((20, 20), np.nan)
    actual = load_array("out.nc", "sst")
    np.testing.assert_array_equal(actual[[0, 1, 2, 4]], [*expected, STORED[0]])
    if not storage:
        np.testing.assert_array_equal(actual[3], skipped)


@pytest.mark.parametrize(
    ("shape", "unlimited_axis"),
    [
        ((300007,), 0),  # a partial last chunk
        ((1, 7001, 40), 0),
        ((9001, 5, 7), 0),
        ((2, 701, 400), 0),  # a frame larger than a chunk, with a prime row count
        ((2, 1500, 400), 0),
        ((2, 1, 524309), 1),
        ((40, 30, 3), 2),
    ],
)
def test_contiguous_elements_are_indexed_as_chunks(shape, unlimited_axis):
    values = np.arange(np.prod(shape), dtype="f8").reshape(shape)
    maxshape = [None if axis == unlimited_axis else size for axis, size in enumerate(shape)]
    save_array("in.h5", values, {"_FillValue": -1.0}, maxshape=maxshape)
    run_halotile("filter", "in.h5", "out.h5", "--max", 1, "--no-sync")
    assert os.path.getsize("out.h5") < values.nbytes + (3 << 20)
    widths = [(0, 2 * (axis == unlimited_axis)) for axis in range(len(shape))]
    expected = np.pad(values, widths, constant_values=np.nan)
    last = (slice(None),) * unlimited_axis + (-1,)
    expected[last] = -5
    with h5py.File("out.h5", "r+") as file:
        assert file["data"].id.get_num_chunks() <= 6
        file["data"].resize(expected.shape)
        file["data"][last] = expected[last]
    np.testing.assert_array_equal(load_array("out.h5"), expected)


@pytest.mark.parametrize("file_format", ["NETCDF4", "NETCDF4_CLASSIC"])
def test_nccopy_converts_output_to_classic(file_format):
    save_netcdf("in.nc", file_format)
    run_halotile("filter", "in.nc:/sst", "out.nc", *BLUR)
    subprocess.run(["nccopy", "-k", "classic", "out.nc", "classic.nc"], check=True)
    with netCDF4.Dataset("out.nc") as output, netCDF4.Dataset("classic.nc") as classic:
        assert np.ma.allequal(classic["sst"][...], output["sst"][...])


@pytest.mark.parametrize("join", [None, (), ("--virtual",)])
@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_unsigned_classic_output_stays_classic(dtype, join):
    signed, largest = dtype.replace("u", "i"), np.iinfo(dtype).max
    values = largest - (STORED[0] % 200).astype(dtype)
    flags = np.array([1, largest - 1], dtype)
    with netCDF4.Dataset("in.nc", "w", format="NETCDF4_CLASSIC") as file:
        file.createDimension("y", 20)
        file.createDimension("x", 20)
        attributes = {"_Unsigned": "true", "flag_values": flags.view(signed)}
        storage = {"fill_value": -1}
        add_variable(file, "mask", signed, ("y", "x"), values.view(signed), storage, **attributes)
    if join is None:
        run_halotile("filter", "in.nc", "first.nc", "--median", 1)
    else:
        for shard in "0/2", "1/2":
            run_halotile("filter", "in.nc", "first.nc", "--median", 1, "--shard", shard)
        run_halotile("join", "first.nc", *join)
    run_halotile("verify", "first.nc")
    run_halotile("filter", "first.nc", "second.nc", "--median", 1)
    subprocess.run(["nccopy", "-k", "classic", "second.nc", "classic.nc"], check=True)
    for path in "first.nc", "classic.nc":
        with netCDF4.Dataset(path) as file:
            assert file["mask"][...].tolist() == np.ma.masked_equal(values, largest).tolist()
            assert file["mask"].flag_values.view(dtype).tolist() == flags.tolist()


@pytest.mark.parametrize("name", ["lat", "level"])
def test_bare_name_finds_output_that_is_a_coordinate(name):
    with netCDF4.Dataset("in.nc", "w") as file:
        for dimension in "level", "y", "x":
            file.createDimension(dimension, 20)
        add_variable(file, "level", "f4", "level", range(20), formula_terms="ps: pressure")
        for variable in "lat", "lon", "pressure":
            add_variable(file, variable, "f4", ("y", "x"), STORED[0], coordinates="lat lon")
    run_halotile("filter", f"in.nc:/{name}", "out.nc", *BLUR)
    assert f"out.nc:/{name} " in run_halotile("verify", "out.nc").stderr


def test_packed_output_is_unpacked_by_netcdf():
    save_netcdf("in.nc")
    run_halotile(
        "filter", "in.nc:/sst", "out.nc", "--box", 1, "--dtype", "int32", "--pack", "0.001,200"
    )
    with xarray.open_dataset("in.nc") as before, xarray.open_dataset("out.nc") as after:
        assert after["sst"].encoding["dtype"] == np.int32
        np.testing.assert_allclose(after["sst"], before["sst"].where(STORED <= 2900), atol=5e-4)


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "i4", "f4", "f8"])
def test_default_fill_value_is_not_masked(dtype):
    with netCDF4.Dataset("in.nc", "w") as file:
        file.createDimension("time", None)
        file.createDimension("x", 3)
        values = np.full((2, 3), netCDF4.default_fillvals[dtype], "f8")
        add_variable(file, "v", "f8", ("time", "x"), values, {"fill_value": False})
    run_halotile(
        "filter", "in.nc", "out.nc", "--max", 1, "--dtype", np.dtype(dtype).name, "--nodata", "none"
    )
    with netCDF4.Dataset("out.nc") as file:
        assert np.ma.count_masked(file["v"][...]) == 0
        np.testing.assert_allclose(file["v"][...], values, atol=1, rtol=1e-7)


def test_float16_is_rejected_for_netcdf():
    save_netcdf("in.nc")
    save_array("in.h5", STORED)
    for paths in ("in.nc:/sst", "out.h5"), ("in.h5", "out.nc"):
        assert "float16" in run_refused("filter", *paths, *BLUR, "--dtype", "float16", status=2)


def test_highpass_keeps_units_but_drops_standard_name():
    save_netcdf("in.nc")
    run_halotile("filter", "in.nc:/sst", "out.nc", "--highpass", 1)
    with netCDF4.Dataset("out.nc") as file:
        assert {"units", "standard_name"} & set(file["sst"].ncattrs()) == {"units"}


@pytest.mark.parametrize("step", ["--min", "--max", "--median"])
def test_rank_filters_keep_unsigned_flags(step):
    flags = np.uint8([1, 200])
    attributes = {"_Unsigned": "true", "flag_values": flags.view("i1"), "flag_meanings": "sea ice"}
    save_array("in.h5", flags[STORED[0] % 2].view("i1"), attributes)
    run_halotile("filter", "in.h5", "out.h5", step, 3)
    with h5py.File("out.h5") as file:
        assert file["data"].attrs["flag_values"].tolist() == [1, 200]
        assert file["data"].attrs["flag_meanings"] == "sea ice"
        assert np.isin(file["data"], flags).all()


def test_markers_and_statistics_are_dropped_in_any_spelling():
    statistics = ["ActualRange", "Data Min", "MAXIMUM", "Minimum Depth Value", "STATISTICS_MEAN"]
    stale = dict.fromkeys([*statistics, "FillValue", "Missing_Value", "NoData"], 7)
    kept = dict.fromkeys(["geospatial_lat_min", "max_interval", "mean_anomaly", "vertical"], 7)
    with h5py.File("in.h5", "w") as file:
        file["group/data"] = STORED[0]
        for path in "/", "group", "group/data":
            file[path].attrs.update(stale | kept)
    run_halotile("filter", "in.h5", "out.h5", *BLUR)
    with h5py.File("out.h5") as file:
        for path in "/", "group", "group/data":
            added = {"history", "halotile_recipe", "_FillValue"}
            assert set(file[path].attrs) - added == set(kept)


@pytest.mark.parametrize(
    ("path", "coordinates", "cell_measures"),
    [
        ("/product/v", "../lat /geo/lon", "area: ../geo/area volume: elsewhere"),
        ("/a/b/v", "lat /a/b/lon", "area: area volume: elsewhere"),
    ],
)
def test_names_in_attributes_resolve_in_output(path, coordinates, cell_measures):
    with netCDF4.Dataset("in.nc", "w") as file:
        file.createDimension("x", 20)
        for name in "lat", "geo/lon", "geo/area", "quality", "product/v":
            add_variable(file, name, "f4", ("x", "x"), STORED[0])
        file.coordinates = "quality lat"
        file["lat"].setncatts({"ancillary_variables": "quality", "bounds": "deleted"})
        file["product/v"].setncatts(
            {
                "coordinates": "deleted ../lat /geo/lon",
                "cell_measures": "area: ../geo/area volume: elsewhere",
                "ancillary_variables": "quality lat",
            }
        )
    for _ in range(2):
        run_halotile("filter", "in.nc:/product/v", f"out.nc:{path}", *BLUR, "--force")
    with netCDF4.Dataset("out.nc") as file:
        assert file[path].coordinates == coordinates
        assert file[path].cell_measures == cell_measures
        assert file[path].ancillary_variables == file.coordinates == "lat"
        assert not file["lat"].ncattrs()


@pytest.mark.parametrize("name", [b"caf\xe9.h5", b"a\nb\r.h5", "a\u2028b\x85.h5".encode()])
def test_history_gains_one_line_of_utf8(name):
    run_halotile("filter", save_array(os.fsdecode(name), STORED[0]), "out.h5", *BLUR)
    with h5py.File("out.h5") as file:
        assert len(file.attrs["history"].encode().decode().splitlines()) == 1


def test_memory_limit_applies_to_copied_objects():
    shape = (2400, 2400)
    with h5py.File("in.h5", "w", libver=("v108", "v108")) as file:
        for name in "plain", "labelled", "annotated/data":
            file.create_dataset(name, shape, "u1", chunks=(256, 256))
        storage = {"chunks": shape, "compression": 1}
        file.create_dataset("lat", data=np.ones(shape), **storage)
        file.create_dataset("names", data=np.zeros(shape, "S8"), **storage)
        file["plain"].attrs["coordinates"] = "lat"
        file["labelled"].attrs["coordinates"] = "names"
        file["annotated"].attrs["table"] = np.zeros(3 << 20)
    options = ("out.h5", "--max", 1, "--memory", "8M", "--threads", 1, "--no-sync")
    for name in "labelled", "annotated/data":
        assert "--memory" in run_refused("filter", f"in.h5:/{name}", *options, status=2)
    run_halotile("filter", "in.h5:/plain", *options)
    assert (load_array("out.h5", "lat") == 1).all()


@pytest.mark.parametrize("path", ["/", "/.", "/group/../data"])
def test_invalid_dataset_name_is_rejected(path):
    line = run_refused("filter", save_array("in.h5", STORED), f"out.h5:{path}", *BLUR, status=2)
    assert "cannot name a dataset" in line
