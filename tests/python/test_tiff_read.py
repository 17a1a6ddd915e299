"""Reading TIFF: storage, missing values, sidecar files and damage."""

import csv
import os
import struct
from pathlib import Path

import numpy as np
import pytest
from harness import load_array, run_halotile, run_refused
from reading import describe_datasets, get_read_error, read_values
from tiff_files import (
    UTM,
    load_raster,
    make_values,
    open_raster,
    rasterio,
    run_job,
    save_raster,
    tifffile,
)

assert_equal = np.testing.assert_array_equal
TILES = {"tiled": True, "blockxsize": 32, "blockysize": 16}


def read_stored(source, *options):
    run_job("convert", source, "stored.h5", *options)
    return load_array("stored.h5")


@pytest.mark.parametrize(
    ("dtype", "bands", "profile"),
    [
        ("uint8", 1, {}),
        ("int8", 3, {"compress": "packbits", **TILES}),
        ("uint16", 1, {"endianness": "big", "blockysize": 1}),
        ("uint16", 3, {"endianness": "big", "interleave": "pixel"}),
        ("int16", 3, {"compress": "lzw", "predictor": 2, "endianness": "big", "blockysize": 8}),
        ("int16", 2, {"compress": "deflate", "predictor": 2, "interleave": "band", **TILES}),
        ("uint32", 1, {"compress": "zstd", "predictor": 2, "bigtiff": "yes", "blockysize": 5}),
        ("int32", 2, {"interleave": "band", "endianness": "big", **TILES}),
        ("int64", 1, {"compress": "lzw", "predictor": 2}),
        ("uint64", 2, {"compress": "lzma", "endianness": "big", "bigtiff": "yes"}),
        ("float32", 3, {"compress": "deflate", "predictor": 3, **TILES}),
        ("float32", 1, {"compress": "lzw", "predictor": 2, "blockysize": 70}),
        ("float32", 2, {"compress": "lerc_zstd", **TILES}),
        ("float64", 1, {"compress": "zstd", "predictor": 3, "blockysize": 9}),
        ("float64", 2, {"compress": "deflate", "endianness": "big", "interleave": "band"}),
        ("uint8", 3, {"compress": "webp", "webp_lossless": True, **TILES}),
    ],
)
def test_storage(dtype, bands, profile):
    values = make_values((bands, 70, 83), dtype).squeeze()
    stored = read_stored(save_raster("in.tif", values, **profile))
    assert stored.dtype == dtype
    assert_equal(stored, values)


@pytest.mark.parametrize("photometric", ["ycbcr", "rgb"])
def test_jpeg_is_decoded_to_rgb(photometric):
    ramp = (np.indices((3, 70, 83)) * np.reshape([40, 1, 1], (3, 1, 1, 1))).sum(0).astype("u1")
    save_raster("in.tif", ramp, compress="jpeg", photometric=photometric, **TILES)
    # Versions of libjpeg upsample the chroma differently.
    np.testing.assert_allclose(read_values("in.tif"), load_raster("in.tif"), atol=3)


@pytest.mark.parametrize(
    ("bits", "dtype", "bands", "profile"),
    [
        (1, "uint8", 1, {}),
        (1, "uint8", 1, {"compress": "ccittfax4"}),
        (3, "uint8", 3, {"compress": "lzw", **TILES}),
        (12, "uint16", 1, {"endianness": "big"}),
        (14, "uint16", 2, {"interleave": "band", "compress": "deflate"}),
        (19, "uint32", 2, TILES),
    ],
)
def test_odd_bit_depths(bits, dtype, bands, profile):
    values = make_values((bands, 37, 83), dtype).squeeze() % 2**bits
    assert_equal(read_stored(save_raster("in.tif", values, nbits=bits, **profile)), values)


def test_long_lzw_streams_clear_their_table():
    values = np.concatenate([make_values((200, 600), "uint8") % 7, np.zeros((900, 600), "u1")])
    save_raster("in.tif", values, compress="lzw", blockysize=1100)
    assert_equal(read_stored("in.tif"), values)


def test_large_interleaved_strip_is_read_in_parts():
    values = make_values((3, 700, 400), "uint16")
    tifffile.imwrite("in.tif", np.moveaxis(values, 0, -1), photometric="rgb", rowsperstrip=700)
    assert_equal(read_stored("in.tif"), values)


@pytest.mark.parametrize("axes", ["0,1,2", "2,1", "0", "band,x"])
def test_any_axes_equal_hdf5(axes):
    save_raster("in.tif", make_values((5, 40, 45)), compress="lzw", interleave="pixel", **TILES)
    run_job("convert", "in.tif", "in.h5")
    for name in ("in.tif", "in.h5"):
        run_job("filter", name, f"{name}.h5", "--gaussian", 1, "--axes", axes, "--band-rows", 8)
    assert load_array("in.tif.h5").tobytes() == load_array("in.h5.h5").tobytes()


def test_pages_may_differ_in_storage():
    values = make_values((3, 40, 50), "int16")
    options = [{}, {"compression": "zlib", "tile": (16, 16)}, {"rowsperstrip": 3}]
    with tifffile.TiffWriter("in.tif") as writer:
        for page, storage in zip(values, options, strict=True):
            writer.write(page, metadata=None, **storage)
        writer.write(values[0, ::4, ::4], subfiletype=1, metadata=None)
    assert_equal(read_stored("in.tif"), values)
    assert describe_datasets("in.tif")["/data"]["reading"]["dimensions"] == ["band", "y", "x"]


def test_many_pages():
    values = make_values((300, 4, 5), "uint16")
    tifffile.imwrite("in.tif", values, compression="zlib", metadata=None)
    assert_equal(read_stored("in.tif"), values)


def test_pages_of_unequal_shape_must_be_named():
    with tifffile.TiffWriter("in.tif") as writer:
        writer.write(np.zeros((8, 9), "u1"), metadata=None)
        writer.write(np.ones((6, 7), "u1"), metadata=None)
    assert "page 1 is 6x7 uint8, and page 0 is 8x9" in get_read_error("in.tif")
    assert list(describe_datasets("in.tif")) == ["/images/0", "/images/1"]
    assert_equal(read_values("in.tif:/images/1"), np.ones((6, 7)))


def test_format_is_found_from_the_content():
    os.rename(save_raster("in.tif", np.eye(5, dtype="u1")), "in.h5")
    assert_equal(read_values("in.h5"), np.eye(5))


@pytest.mark.parametrize("nodata", [None, 7])
@pytest.mark.parametrize("profile", [TILES, {"compress": "deflate", **TILES}, {"blockysize": 16}])
def test_sparse_blocks(nodata, profile):
    size = {"width": 90, "height": 70, "count": 1, "dtype": "int16"}
    with open_raster("in.tif", "w", sparse_ok=True, nodata=nodata, **size, **profile) as raster:
        raster.write(np.full((16, 32), 5, "i2"), 1, window=((16, 32), (32, 64)))
    with tifffile.TiffFile("in.tif") as file:
        assert 0 in file.pages[0].databytecounts
    assert_equal(read_values("in.tif"), load_raster("in.tif"))


@pytest.mark.parametrize(
    ("dtype", "text", "missing"),
    [
        ("float32", "-3.40282e+38", float(np.finfo("f4").min)),
        ("float32", "-3.4028234663852886e+38", float(np.finfo("f4").min)),
        ("float32", "-9999,5", -9999.5),
        ("float32", "-1.#INF", -np.inf),
        ("float32", "0.1", 0.1),
        ("int64", "9223372036854775807", 2**63 - 1),
        ("uint8", "-9999", None),
    ],
)
def test_nodata_text(dtype, text, missing):
    values = np.array([[1, missing or 241], [2**63 - 2 if dtype == "int64" else 3, 4]], dtype)
    tifffile.imwrite("in.tif", values, extratags=[(42113, "s", 0, text, True)])
    assert_equal(np.isnan(read_values("in.tif")), [[False, missing is not None], [False, False]])


@pytest.mark.parametrize("is_internal", [True, False])
@pytest.mark.parametrize("profile", [{}, {"compress": "deflate", **TILES}])
def test_mask_replaces_nodata(is_internal, profile):
    values = make_values((3, 70, 83), "uint8")
    mask = np.random.default_rng(1).random((70, 83)) > 0.2
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=is_internal):
        save_raster("in.tif", values, mask=mask, nodata=values[0, 0, 1], **profile)
    assert Path("in.tif.msk").exists() != is_internal
    assert_equal(read_values("in.tif", "--band-rows", 8), np.where(mask, values, np.nan))
    assert_equal(read_values("in.tif", "--nodata", "none"), values)
    assert_equal(read_values("in.tif:/missing"), np.broadcast_to(~mask, values.shape))


@pytest.mark.parametrize(
    ("bands", "dtype", "profile"),
    [
        (4, "uint8", {"photometric": "rgb", "compress": "lzw"}),
        (2, "uint16", {"interleave": "band"}),
        (4, "uint8", {"photometric": "rgb", "nodata": 1}),
        (3, "uint8", {"photometric": "minisblack"}),
    ],
)
def test_alpha_masks_as_in_gdal(bands, dtype, profile):
    save_raster("in.tif", make_values((bands, 30, 41), dtype) % 4, alpha="yes", **profile)
    with open_raster("in.tif") as raster:
        has_alpha_mask = rasterio.enums.MaskFlags.alpha in raster.mask_flag_enums[0]
        assert has_alpha_mask == (bands != 3 and "nodata" not in profile)
    assert_equal(read_values("in.tif"), load_raster("in.tif"))


def test_scale_offset_and_units():
    values = make_values((2, 9, 8), "int16")
    members = {"scales": [0.5, 0.5], "offsets": [-3, -3], "units": ["K", "K"]}
    save_raster("in.tif", values, members=members, tags={"scale_factor": "9", "nodata": "text"})
    assert_equal(read_values("in.tif"), values * 0.5 - 3)
    assert describe_datasets("in.tif")["/data"]["units"] == "K"


@pytest.mark.parametrize("profile", [{}, {"compress": "lzw", "interleave": "band", **TILES}])
def test_bands_of_different_scales(profile):
    values = make_values((2, 300, 280), "int16")
    members = {"scales": [0.5, 2], "offsets": [0, 7]}
    save_raster("in.tif", values, members=members, nodata=values[0, 0, 1], **profile)
    assert_equal(read_values("in.tif"), load_raster("in.tif"))
    assert_equal(read_values("in.tif", "--axes", "2,0"), load_raster("in.tif"))
    assert np.isnan(read_values("in.tif", f"--nodata={values[1, 1, 1]}")[1, 1, 1])
    assert_equal(read_values("in.tif", "--packing", "none", "--nodata", "none"), values)
    run_job("convert", "in.tif", "out.tif")
    assert_equal(load_raster("out.tif"), load_raster("in.tif"))
    assert "scale" in str(run_job("convert", "in.tif", "out.nc")["not_carried"])


def test_auxiliary_file_overrides_the_tags():
    save_raster("in.tif", np.arange(12, dtype="i2").reshape(3, 4), nodata=1, **UTM)
    Path("in.tif.aux.xml").write_text(
        "<PAMDataset><SRS>EPSG:3857</SRS><GeoTransform>5, 2, 0, 7, 0, -2</GeoTransform>"
        '<PAMRasterBand band="1"><NoDataValue>2.0E+00</NoDataValue><Scale>3</Scale>'
        "</PAMRasterBand></PAMDataset>"
    )
    run_job("filter", "in.tif", "out.tif", "--box", 1)
    assert np.isnan(load_raster("out.tif")[0, 2])
    assert_equal(load_raster("out.tif"), load_raster("in.tif"))
    with open_raster("out.tif") as raster:
        assert (raster.crs.to_epsg(), raster.transform.to_gdal()) == (3857, (5, 2, 0, 7, 0, -2))
    Path("in.tif.aux.xml").write_text("<PAMDataset>")
    assert "in.tif.aux.xml is malformed" in get_read_error("in.tif")


@pytest.mark.parametrize("profile", [{}, UTM])
def test_world_file_counts_only_without_georeferencing(profile):
    save_raster("in.tif", np.eye(4, dtype="u1"), **profile)
    Path("in.tfw").write_text("2\r\n0.5\r\n0.25\r\n-2\r\n101\r\n199\r\n")
    run_job("convert", "in.tif", "out.tif")
    with open_raster("in.tif") as source, open_raster("out.tif") as result:
        assert result.transform == source.transform
        assert (source.transform.a == 2) == (not profile)


@pytest.mark.parametrize("profile", [{}, {"compress": "deflate", **TILES}])
@pytest.mark.parametrize("kept_bytes", [6, 40, 400, -3000, -1])
def test_truncated_file(profile, kept_bytes):
    path = Path(save_raster("in.tif", make_values((70, 83)), **UTM, **profile))
    path.write_bytes(path.read_bytes()[:kept_bytes])
    line = get_read_error("in.tif")
    assert "in.tif" in line and ("truncated" in line or kept_bytes < 8)


def test_truncated_metadata_is_not_ignored():
    save_raster("in.tif", make_values((20, 20)))
    with open_raster("in.tif", "r+") as raster:  # which moves the directory to the end
        raster.nodata = -123456.5
    Path("in.tif").write_bytes(Path("in.tif").read_bytes()[:-5])
    assert "truncated" in get_read_error("in.tif")


@pytest.mark.parametrize("codec", ["deflate", "lzma"])
def test_corrupt_tile(codec):
    save_raster("in.tif", make_values((64, 64)), compress=codec, **TILES)
    with tifffile.TiffFile("in.tif") as file:
        offset = file.pages[0].dataoffsets[3]
    with open("in.tif", "r+b") as file:
        file.seek(offset + 20)
        file.write(b"\xff" * 40)
    assert "in.tif" in get_read_error("in.tif")


def test_cycle_of_directories():
    tifffile.imwrite("in.tif", np.zeros((5, 8, 8), "u1"), metadata=None)
    with tifffile.TiffFile("in.tif") as file:
        offsets = [page.offset for page in file.pages]
        end = offsets[-1] + 2 + 12 * len(file.pages[-1].tags)
    with open("in.tif", "r+b") as file:
        file.seek(end)
        file.write(struct.pack("<I", offsets[1]))
    assert "cycle" in get_read_error("in.tif")


@pytest.mark.parametrize(
    ("tag", "value", "cause"),
    [
        ("Compression", 50002, "JPEG XL"),
        ("Compression", 40000, "40000"),
        ("BitsPerSample", 24, "24"),
    ],
)
def test_unsupported_storage_is_named(tag, value, cause):
    tifffile.imwrite("in.tif", np.zeros((8, 8), "u4"))
    with tifffile.TiffFile("in.tif", mode="r+") as file:
        file.pages[0].tags[tag].overwrite(value)
    assert cause in get_read_error("in.tif")


def test_palette_indices_have_no_mean():
    colormap = np.tile(np.arange(256, dtype="u2") * 257, (3, 1))
    tifffile.imwrite("in.tif", make_values((9, 9), "uint8"), colormap=colormap)
    assert "colour map" in run_refused("filter", "in.tif", "out.tif", "--gaussian", 1, status=2)
    run_halotile("filter", "in.tif", "out.tif", "--median", 3)
    with tifffile.TiffFile("out.tif") as file:
        assert_equal(file.pages[0].colormap, colormap)


def list_corpus_rows():
    if "HALOTILE_CORPUS" not in os.environ:
        return [pytest.param(None, "", marks=pytest.mark.skip(reason="HALOTILE_CORPUS is not set"))]
    directory = Path(os.environ["HALOTILE_CORPUS"]).resolve() / "formats"
    with (directory / "manifest.tsv").open() as manifest:
        rows = [row for row in csv.DictReader(manifest, delimiter="\t") if ".tif" in row["file"]]
    return [pytest.param(directory / row["file"], row["expect"], id=row["file"]) for row in rows]


@pytest.mark.parametrize(("path", "expect"), list_corpus_rows())
def test_public_files(path, expect):
    if expect == "refuse":
        assert str(path) in get_read_error(path)
        return
    assert_equal(read_values(path), load_raster(path))
    run_job("convert", path, "out.tif", "--compress", "lzw")
    assert_equal(load_raster("out.tif"), load_raster(path))
    with open_raster(path) as source, open_raster("out.tif") as result:
        for name in ("crs", "transform", "colorinterp", "mask_flag_enums"):
            assert getattr(result, name) == getattr(source, name)
