"""Reading Zarr stores that zarr-python, tensorstore and xarray wrote."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from harness import load_array, run_halotile, run_refused
from zarr_stores import (
    FAST,
    compute_maximum,
    edit_metadata,
    make_values,
    run_with_report,
    save_image,
    save_zarr,
    zarr,
)

numcodecs = pytest.importorskip("numcodecs")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
codecs = zarr.codecs


def read_through_filter(name="in.zarr", *options):
    run_halotile("filter", name, "out.h5:/data", "--max", 3, "--force", *FAST, *options)
    return load_array("out.h5")


def assert_reads(data, name="in.zarr"):
    np.testing.assert_array_equal(read_through_filter(name), compute_maximum(data))


def refuse_filter(name="in.zarr", status=1):
    return run_refused("filter", name, "out.h5", "--max", 3, status=status)


VERSION_2_STORAGES = {
    "raw": {"compressors": None},
    "zlib": {"compressors": numcodecs.Zlib(1)},
    "gzip": {"compressors": numcodecs.GZip(1)},
    "lz4": {"compressors": numcodecs.LZ4()},
    "bitshuffle": {"compressors": numcodecs.Blosc("zstd", shuffle=2), "order": "F"},
    "delta": {"filters": [numcodecs.Delta("<i2"), numcodecs.Shuffle(2)]},
    "checksums": {"filters": [numcodecs.CRC32(), numcodecs.Adler32(), numcodecs.Fletcher32()]},
    "nested": {"chunk_key_encoding": {"name": "v2", "separator": "/"}},
}
VERSION_3_STORAGES = {
    "raw": {"compressors": None},
    "default": {},
    "blosc": {"compressors": [codecs.BloscCodec(cname="lz4"), codecs.Crc32cCodec()]},
    "big-endian": {
        "serializer": codecs.BytesCodec(endian="big"),
        "compressors": codecs.GzipCodec(),
    },
    "transposed": {"filters": [codecs.TransposeCodec(order=(1, 2, 0))]},
    "dots": {"chunk_key_encoding": {"name": "default", "separator": "."}},
    "old keys": {"chunk_key_encoding": {"name": "v2"}},
    "sharded": {"shards": (4, 32, 40)},
    "index first": {
        "shards": {"shape": (2, 16, 60), "index_location": "start"},
        "compressors": None,
    },
}


@pytest.mark.parametrize(
    ("version", "name"),
    [*((2, name) for name in VERSION_2_STORAGES), *((3, name) for name in VERSION_3_STORAGES)],
)
def test_storage_options_give_the_same_elements(version, name):
    data = make_values((5, 37, 53), "i2")
    storage = (VERSION_2_STORAGES if version == 2 else VERSION_3_STORAGES)[name]
    save_zarr("in.zarr", data, (2, 16, 20), zarr_format=version, **storage)
    assert_reads(data)


@pytest.mark.parametrize("dtype", ["u1", ">u2", "<u4", ">i8", "u8", ">f4", "f8", "bool"])
def test_types_and_byte_orders(dtype):
    data = make_values() > 90 if dtype == "bool" else make_values(dtype=dtype)
    save_zarr("in.zarr", data, zarr_format=2)
    assert_reads(data.astype(data.dtype.newbyteorder("=")))


def test_transposition_outside_and_inside_a_zarr_shard():
    tensorstore = pytest.importorskip("tensorstore")
    data = make_values((6, 20, 30))
    inner = [
        {"name": "transpose", "configuration": {"order": [1, 0, 2]}},
        {"name": "bytes", "configuration": {"endian": "little"}},
        {"name": "zstd"},
    ]
    metadata = {
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [4, 15, 28]}},
        "codecs": [
            {"name": "transpose", "configuration": {"order": [2, 0, 1]}},
            {
                "name": "sharding_indexed",
                "configuration": {"chunk_shape": [7, 2, 5], "codecs": inner},
            },
        ],
    }
    spec = {"driver": "zarr3", "kvstore": f"file://{os.getcwd()}/in.zarr", "metadata": metadata}
    store = tensorstore.open(spec, create=True, shape=data.shape, dtype=data.dtype).result()
    store.write(data).result()
    assert_reads(data)


@pytest.mark.parametrize("storage", [{"zarr_format": 2}, {}, {"shards": (32, 40)}])
@pytest.mark.parametrize(("fill", "is_missing"), [(0, False), (-9999, True), (np.nan, True)])
def test_absent_chunks_follow_the_rule_of_the_fill_property(storage, fill, is_missing):
    data = np.full((64, 80), fill, "f4")
    data[:16, :20] = 7
    save_zarr("in.zarr", data, fill_value=fill, **storage)
    run_halotile("filter", "in.zarr", "out.h5", "--box", 1, *FAST)
    expected = np.where((data != 7) & is_missing, np.nan, data)
    np.testing.assert_array_equal(load_array("out.h5"), expected)


def test_numbers_that_json_lacks():
    largest = 2**64 - 1
    data = np.full((4, 4), 5, "u8")
    data[0, 0] = largest
    attributes = {"low": -np.inf, "unknown": np.nan, "text": 'a "NaN", NaN \\'}
    save_zarr("in.zarr", data, (2, 2), fill_value=largest, attributes=attributes)
    assert "NaN," in Path("in.zarr/zarr.json").read_text()
    report = run_with_report("filter", "in.zarr", "out.zarr", "--max", 3, *FAST)
    output = zarr.open_array("out.zarr")
    assert report["missing_in"] == 1
    assert output.fill_value == output.attrs["_FillValue"] == largest
    assert output.attrs["text"] == attributes["text"]


@pytest.mark.parametrize("version", [2, 3])
def test_xarray_markers_and_packing(version):
    xarray = pytest.importorskip("xarray")
    data = make_values().round()
    data[3, 4] = np.nan
    variables = {name: (("y", "x"), data) for name in ("packed", "real", "zero")}
    encoding = {
        "packed": {"dtype": "i2", "scale_factor": 0.5, "add_offset": 10.0, "_FillValue": -32000},
        "real": {"_FillValue": -9999.0},
        "zero": {"dtype": "u1", "_FillValue": 0},
    }
    xarray.Dataset(variables).to_zarr("in.zarr", zarr_format=version, encoding=encoding)
    for name in variables:
        run_halotile("filter", f"in.zarr:/{name}", "out.h5:/data", "--box", 1, "--force", *FAST)
        np.testing.assert_array_equal(load_array("out.h5"), data)
    assert "/packed, /real, /zero" in refuse_filter(status=2)


def test_consolidated_metadata_serves_only_nodes_without_their_own():
    data = make_values()
    zarr.create_group("in.zarr", zarr_format=2).create_array("a", data=data[:10], chunks=(16, 20))
    zarr.consolidate_metadata("in.zarr")
    array = zarr.open_array("in.zarr/a")
    array.resize(data.shape)
    array[...] = data
    assert_reads(data)
    zarr.consolidate_metadata("in.zarr")
    for name in (".zgroup", "a/.zarray"):
        os.remove(f"in.zarr/{name}")
    assert_reads(data)


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_image_means_its_full_resolution(version):
    data = make_values((2, 3, 40, 50), "u2")
    save_image("in.zarr", data, version, [1, 2, 0.5, 0.5])
    assert_reads(data)
    assert_reads(data[..., ::2, ::2], "in.zarr:/coarse")
    entries = run_with_report("info", "in.zarr")["datasets"]
    assert {entry["path"] for entry in entries} == {"/fine", "/coarse"}
    assert all(entry["reading"]["dimensions"] == list("czyx") for entry in entries)


def test_unknown_ome_version_is_refused():
    save_image("in.zarr", make_values((1, 1, 8, 8)), "0.9", [1, 1, 1, 1])
    assert "OME-Zarr 0.9" in refuse_filter()


def truncate(path, byte_count=5):
    os.truncate(path, os.path.getsize(path) - byte_count)


def flip_byte(path, offset=30):
    content = bytearray(Path(path).read_bytes())
    content[offset] ^= 1
    Path(path).write_bytes(content)


CHECKED = {"compressors": codecs.Crc32cCodec()}
SHARDED = {"shards": (32, 40)}


@pytest.mark.parametrize(
    ("storage", "damage", "cause"),
    [
        ({}, truncate, "zstd"),
        ({"compressors": None}, truncate, "wrong size"),
        ({}, lambda path: os.truncate(path, 0), "empty"),
        (CHECKED, flip_byte, "checksum"),
        (SHARDED, truncate, "checksum of its index"),
        (SHARDED, lambda path: flip_byte(path, -10), "checksum of its index"),
        (SHARDED, lambda path: os.truncate(path, 9), "truncated"),
    ],
)
def test_damaged_chunk_is_named(storage, damage, cause):
    save_zarr("in.zarr", make_values(), **storage)
    damage("in.zarr/c/1/1")
    message = refuse_filter()
    assert "in.zarr" in message and cause in message


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({"codecs": [{"name": "bytes"}, {"name": "zfp"}]}, '"zfp"'),
        ({"data_type": "complex64"}, "complex64"),
        ({"zarr_format": 4}, "zarr_format 4"),
        ({"storage_transformers": [{"name": "x"}]}, "storage_transformers"),
        ({"chunk_grid": {"name": "rectilinear"}}, "rectilinear"),
        (
            {"chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [0, 1]}}},
            "chunk shape",
        ),
        ({"shape": [2**40, 2**10]}, "limit of 2^32"),
        ({"shape": [0, 5]}, "empty"),
        ({"fill_value": "zero"}, "fill_value"),
    ],
)
def test_unsupported_metadata_is_named(members, cause):
    save_zarr("in.zarr", make_values())
    edit_metadata("in.zarr/zarr.json", **members)
    message = refuse_filter()
    assert "in.zarr" in message and cause in message
    if cause == '"zfp"':
        assert cause in run_with_report("info", "in.zarr")["datasets"][0]["unreadable"]


def test_truncated_metadata_is_named():
    zarr.create_group("in.zarr").create_array("a", data=make_values())
    truncate("in.zarr/a/zarr.json")
    for name in ("in.zarr", "in.zarr:/a"):
        assert "a/zarr.json is not valid JSON" in refuse_filter(name)
    assert "no array /b; its arrays: /a" in refuse_filter("in.zarr:/b")


@pytest.mark.parametrize("chunks", [(16, 20), (2, 2)], ids=["listed", "sampled"])
def test_verify_detects_a_changed_or_removed_chunk(chunks):
    save_zarr("in.zarr", make_values(), chunks)
    run_halotile("filter", "in.zarr", "out.zarr", "--max", 3, "--chunks", "64x64", *FAST)
    Path("in.zarr/notes.txt").write_text("not part of the array")
    run_halotile("verify", "out.zarr")
    shutil.move("in.zarr/c/1/1", "chunk")
    assert "changed" in run_halotile("verify", "out.zarr", status=1).stderr
    shutil.copy("chunk", "in.zarr/c/1/1")
    assert "changed" in run_halotile("verify", "out.zarr", status=1).stderr


def test_public_stores():
    stores = sorted(Path(os.environ.get("HALOTILE_CORPUS", "/nonexistent")).glob("formats/*.zarr"))
    if not stores:
        pytest.skip("HALOTILE_CORPUS has no Zarr stores")
    for store in stores:
        if "pcodec" in store.name:
            assert "pcodec" in refuse_filter(store)
            continue
        run_halotile("convert", store, "out.h5", "--force", *FAST)
        version = 3 if (store / "zarr.json").exists() else 2
        expected = zarr.open_array(store, mode="r", zarr_format=version)[...]
        np.testing.assert_array_equal(load_array("out.h5"), expected, store.name)
