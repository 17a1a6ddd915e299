"""Zarr outputs, as zarr-python, tensorstore, xarray and GDAL read them."""

import os
import stat
from pathlib import Path

import h5py
import numpy as np
import pytest
from harness import load_array, run_halotile, run_refused, save_array
from zarr_stores import (
    FAST,
    compute_maximum,
    halve,
    list_files,
    load_image,
    load_metadata,
    load_zarr,
    make_values,
    run_with_report,
    save_image,
    save_zarr,
    zarr,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")


def filter_maximum(source, target="out.zarr", *options):
    return run_with_report("filter", source, target, "--max", 3, *FAST, *options)


def load_with_tensorstore(path, version):
    tensorstore = pytest.importorskip("tensorstore")
    spec = {
        "driver": "zarr" if version == 2 else "zarr3",
        "kvstore": f"file://{Path(path).resolve()}",
    }
    return tensorstore.open(spec).result().read().result()


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("codec", ["none", "gzip", "zstd", "zstd:9", "lz4", "blosc", "blosc:2"])
def test_other_programs_read_every_codec(version, codec):
    data = make_values((3, 137, 153), "u2")
    save_array("in.h5", data)
    filter_maximum(
        "in.h5",
        "out.zarr",
        "--format",
        f"zarr{version}",
        "--compress",
        codec,
        "--chunks",
        "2x64x100",
    )
    assert zarr.open_array("out.zarr/data").chunks == (2, 64, 100)
    for actual in (load_zarr("out.zarr/data"), load_with_tensorstore("out.zarr/data", version)):
        np.testing.assert_array_equal(actual, compute_maximum(data))


@pytest.mark.parametrize("target", ["out.zarr", "out.h5"])
@pytest.mark.parametrize("axes", ["2,3", "1,2,3", "0", "3,0", "2,0,1"])
def test_chunks_of_any_shape_under_any_axes(target, axes):
    data = make_values((5, 7, 19, 23))
    save_array("in.h5", data)
    options = ("--axes", axes, "--gaussian", 1, *FAST)
    run_halotile("filter", "in.h5", "plain.h5", *options)
    run_halotile("filter", "in.h5", target, *options, "--chunks", "2x3x4x5", "--band-rows", 4)
    actual = load_zarr("out.zarr/data") if target == "out.zarr" else load_array(target)
    assert actual.tobytes() == load_array("plain.h5").tobytes()


def test_chunks_of_the_wrong_count_are_refused():
    save_array("in.h5", make_values())
    message = run_refused("filter", "in.h5", "out.zarr", "--max", 3, "--chunks", "2x3x4", status=2)
    assert "needs 2" in message


def test_many_chunks_are_sharded():
    data = make_values((301, 403))
    save_array("in.h5", data)
    filter_maximum("in.h5", "out.zarr", "--chunks", "8x8", "--compress", "zstd")
    assert len(list_files("out.zarr")) < 100
    assert zarr.open_array("out.zarr/data").chunks == (8, 8)
    for actual in (load_zarr("out.zarr/data"), load_with_tensorstore("out.zarr/data", 3)):
        np.testing.assert_array_equal(actual, compute_maximum(data))


@pytest.mark.parametrize("version", [2, 3])
def test_bare_array_keeps_its_version_chunks_and_codec(version):
    blosc = (
        {"id": "blosc", "cname": "zstd"} if version == 2 else zarr.codecs.BloscCodec(cname="zstd")
    )
    data = make_values(dtype="i2")
    save_zarr("in.zarr", data, zarr_format=version, compressors=blosc, attributes={"site": "Å"})
    filter_maximum("in.zarr/", "out.zarr/")
    output = zarr.open_array("out.zarr")
    assert (output.metadata.zarr_format, output.chunks, output.attrs["site"]) == (
        version,
        (16, 20),
        "Å",
    )
    assert "Blosc" in type(output.compressors[0]).__name__
    np.testing.assert_array_equal(output[...], compute_maximum(data))
    run_halotile("verify", "out.zarr")
    filter_maximum("in.zarr", "out.zarr", "--force", "--compress", "none")
    assert zarr.open_array("out.zarr").compressors == ()


def make_dataset():
    xarray = pytest.importorskip("xarray")
    data = make_values((3, 20, 30)).round()
    data[:, 3, 4] = np.nan
    dimensions = ("time", "lat", "lon")
    return xarray.Dataset(
        {"sst": (dimensions, data, {"units": "K"}), "salt": (dimensions, data + 1)},
        {
            "time": np.arange("2020-01-01", "2020-01-04", dtype="M8[D]").astype("M8[ns]"),
            "lat": ("lat", np.linspace(60, 41, 20), {"units": "degrees_north"}),
            "lon": ("lon", np.arange(30, dtype="f4"), {"units": "degrees_east"}),
            "sensor": ("time", ["Å", "beta", "€"]),
            "depth": 0.5,
        },
        {"title": "test"},
    )


@pytest.mark.parametrize("source", ["netcdf", 2, 3])
@pytest.mark.parametrize("version", [2, 3])
def test_xarray_finds_the_same_dataset(source, version):
    xarray = pytest.importorskip("xarray")
    dataset = make_dataset()
    encoding = {
        "sst": {"dtype": "i2", "scale_factor": 0.5, "_FillValue": -32000},
        "salt": {"_FillValue": -9999.0},
    }
    name = "in.nc" if source == "netcdf" else "in.zarr"
    if source == "netcdf":
        dataset.to_netcdf(name, encoding=encoding)
    else:
        dataset.to_zarr(name, zarr_format=source, encoding=encoding)
    options = ("--variables", "all", "--format", f"zarr{version}", *FAST)
    run_halotile("convert", name, "out.zarr", *options)
    for _ in range(2):
        output = xarray.open_zarr("out.zarr", consolidated=True, chunks=None).load()
        xarray.testing.assert_equal(output, dataset)
        assert (output.title, output.sst.units) == ("test", "K")
        run_halotile("filter", name, "out.zarr", "--box", 1, "--force", *options)
    for file in Path("out.zarr").rglob("zarr.json" if version == 3 else ".z*"):
        load_metadata(file)
    run_halotile("convert", "out.zarr:/sst", "back.nc", *FAST)
    xarray.testing.assert_equal(xarray.load_dataset("back.nc").sst, dataset.sst)


def test_geotiff_positions_survive():
    rasterio = pytest.importorskip("rasterio")
    transform = rasterio.Affine(30, 0, 500000, 0, -30, 4100000)
    profile = {"width": 53, "height": 37, "count": 1, "dtype": "int16", "nodata": -1}
    with rasterio.open("in.tif", "w", crs="EPSG:32633", transform=transform, **profile) as file:
        file.write(make_values(dtype="i2"), 1)
    filter_maximum("in.tif", "out.zarr", "--format", "zarr2")
    run_halotile("convert", "out.zarr", "back.tif", *FAST)
    for name in ('ZARR:"out.zarr":/data', "back.tif"):
        with rasterio.open(name) as file:
            assert (file.transform, file.crs.to_epsg(), file.nodata) == (transform, 32633, -1)


def get_positions(ome, level):
    steps = ome["multiscales"][0]["datasets"][level]["coordinateTransformations"]
    return [step[step["type"]] for step in steps]


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_image_gives_an_image_with_new_levels(version):
    data = make_values((2, 3, 41, 70), "u2")
    window = {"min": 0, "max": 9, "start": 0, "end": 9}
    omero = {"channels": [{"label": name, "window": window} for name in "ab"]}
    save_image("in.zarr", data, version, [1, 2, 0.5, 0.25], [0, 10, 20, 30], omero=omero)
    filter_maximum("in.zarr", "out.zarr", "--pyramid")
    ome, levels = load_image("out.zarr")
    assert ome.get("version", ome["multiscales"][0].get("version")) == version
    assert ome["multiscales"][0]["axes"] == load_image("in.zarr")[0]["multiscales"][0]["axes"]
    assert get_positions(ome, 0) == [[1, 2, 0.5, 0.25], [0, 10, 20, 30]]
    assert get_positions(ome, 2) == [[1, 2, 2, 1], [0, 10, 20.75, 30.375]]
    expected = compute_maximum(data)
    assert [channel["label"] for channel in ome["omero"]["channels"]] == ["a", "b"]
    assert ome["omero"]["channels"][0]["window"]["end"] == expected.max()
    assert len(levels) == 4
    for level in levels:
        np.testing.assert_array_equal(level[...], expected)
        expected = halve(expected).round()
    run_halotile("verify", "out.zarr")
    run_halotile(
        "filter", "in.zarr", "out.zarr", "--bin", 2, "--region", "2:40,0:70", "--force", *FAST
    )
    assert get_positions(load_image("out.zarr")[0], 0) == [[1, 2, 1, 0.5], [0, 10, 21.25, 30.125]]


@pytest.mark.parametrize("options", [(), ("--threads", 1), ("--axes", "0,2")])
def test_levels_skip_missing_elements_and_xarray_still_opens(options):
    xarray = pytest.importorskip("xarray")
    data = make_values((3, 67, 90))
    data[np.random.default_rng(1).random(data.shape) < 0.5] = np.nan
    save_array("in.h5", data)
    run_halotile(
        "filter",
        "in.h5",
        "out.zarr",
        "--box",
        1,
        "--pyramid",
        "--chunks",
        "2x16x16",
        *FAST,
        *options,
    )
    levels = load_image("out.zarr")[1]
    assert levels[-1].shape == (3, 9, 12)
    np.testing.assert_array_equal(xarray.open_zarr("out.zarr", chunks=None).data, data)
    for level in levels:
        np.testing.assert_array_equal(level[...], data)
        data = halve(data).astype("f4")
    filter_maximum("out.zarr", "again.h5")


def test_levels_of_categories_and_integer_markers():
    data = np.tile(np.array([[9, 1], [1, 4]], "i1"), (16, 16))
    save_array(
        "classes.h5", data, {"flag_values": np.array([1, 4, 9], "i1"), "flag_meanings": "a b c"}
    )
    run_halotile("convert", "classes.h5", "classes.zarr", "--pyramid", "--chunks", 16, *FAST)
    assert (load_image("classes.zarr")[1][1][...] == 1).all()
    data[:2, :6] = [[0, 0, 0, 8, -1, 1], [0, 0, 0, 2, 1, -1]]
    save_array("in.h5", data, {"_FillValue": np.int8(0)})
    run_halotile("convert", "in.h5", "out.zarr", "--pyramid", "--chunks", 16, *FAST)
    assert load_image("out.zarr")[1][1][0, :4].tolist() == [0, 5, -1, 4]


@pytest.mark.parametrize(
    ("target", "options", "cause"),
    [
        ("out.h5", ["--pyramid"], "TIFF or Zarr"),
        ("out.h5", ["--compress", "blosc"], "HDF5"),
        ("out.zarr", ["--compress", "lzw"], "Zarr"),
        ("out.zarr", ["--pyramid", "--chunks", "7x8"], "even"),
        ("out.zarr:/.zattrs", [], "reserves"),
    ],
)
def test_storage_that_a_format_lacks_is_refused(target, options, cause):
    save_array("in.h5", make_values())
    assert cause in run_refused("filter", "in.h5", target, "--max", 3, *options, status=2)


def add_array(path):
    zarr.open_group(path, use_consolidated=False).create_array("other", data=np.ones(3))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (add_array, "other/"),
        (lambda path: Path(path, "notes.txt").write_text("keep"), "notes.txt"),
        (lambda path: Path(path, "data/c/0/notes").write_text("keep"), "data/c/0/notes"),
        (lambda path: Path(path, "data/c/7").symlink_to("../../../in.h5"), "data/c/7"),
        (lambda path: os.remove(f"{path}/zarr.json"), "is a directory"),
        (
            lambda path: zarr.open_array(f"{path}/data").attrs.pop("halotile_recipe"),
            "without an output",
        ),
    ],
)
def test_force_replaces_only_an_output(change, cause):
    save_array("in.h5", make_values())
    filter_maximum("in.h5")
    assert "--force" in run_refused("filter", "in.h5", "out.zarr", "--max", 3, status=1)
    change("out.zarr")
    assert cause in run_refused("filter", "in.h5", "out.zarr", "--max", 3, "--force", status=1)


def test_input_store_is_never_replaced():
    save_array("in.h5", make_values())
    filter_maximum("in.h5")
    for source in ("out.zarr", "out.zarr/data"):
        assert "is an input" in run_refused(
            "filter", source, "out.zarr", "--max", 3, "--force", status=2
        )


def test_replacement_keeps_permissions_between_files_and_directories():
    save_array("in.h5", make_values())
    Path("out").write_text("old")
    os.chmod("out", 0o640)
    filter_maximum("in.h5", "out", "--force", "--format", "zarr3")
    assert stat.S_IMODE(os.stat("out").st_mode) == 0o750
    filter_maximum("in.h5", "out", "--force")
    assert stat.S_IMODE(os.stat("out").st_mode) == 0o640
    assert h5py.is_hdf5("out") and sorted(os.listdir()) == ["in.h5", "out"]


@pytest.mark.parametrize("codec", ["zstd", "blosc"])
@pytest.mark.parametrize(
    ("dtype", "slope", "noise"),
    [
        ("u1", 0, 256),
        ("u2", 0.14, 2),
        ("u2", 0.14, 300),
        ("u2", 0, 65536),
        ("f4", 1, 1),
        ("f8", 1, 1),
    ],
)
def test_default_levels_are_about_as_small_as_those_of_the_libraries(codec, dtype, slope, noise):
    ramp = slope * np.add.outer(np.arange(700), np.arange(500))
    data = (ramp + noise * np.random.default_rng(0).random((700, 500))).astype(dtype)
    compressor = (
        zarr.codecs.BloscCodec(shuffle="shuffle") if codec == "blosc" else zarr.codecs.ZstdCodec()
    )
    save_zarr("in.zarr", data, data.shape, compressors=compressor)
    run_halotile("convert", "in.zarr", "out.zarr", *FAST)
    for actual in (load_zarr("out.zarr"), load_with_tensorstore("out.zarr", 3)):
        np.testing.assert_array_equal(actual, data)
    assert os.path.getsize("out.zarr/c/0/0") <= 1.05 * os.path.getsize("in.zarr/c/0/0")


def test_no_file_replaces_a_part_of_another_store():
    save_array("in.h5", make_values())
    save_zarr("other.zarr", make_values())
    message = run_refused("filter", "in.h5", "other.zarr/c/0/0", "--max", 3, "--force", status=1)
    assert "part of the Zarr store" in message
