"""Writing TIFF and COG: storage, overviews, and the promises that every output keeps."""

import itertools
import json
import os
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
from cluster import HALOTILE_MPI, MPI_ENVIRONMENT, mpi_is_missing
from faults import kill_at_call, record_calls
from harness import load_array, run_halotile, run_refused, save_array
from tiff_files import UTM, load_raster, make_values, open_raster, run_job, save_raster, tifffile

assert_equal = np.testing.assert_array_equal
COG = ["--format", "cog", "--chunks", "32x32"]


@pytest.mark.parametrize(
    ("dtype", "codec", "tag"),
    [
        ("uint8", "lzw", 5),
        ("int8", "gzip", 8),
        ("uint16", "zstd", 50000),
        ("int16", "none", 1),
        ("int32", "deflate:9", 8),
        ("uint64", "lzw", 5),
        ("float16", "gzip", 8),
        ("float32", "lzw", 5),
        ("float32", "gzip", 8),
        ("float64", "zstd:5", 50000),
    ],
)
def test_codecs(dtype, codec, tag):
    values = make_values((2, 300, 530), dtype)
    run_job("convert", save_array("in.h5", values), "out.tif", "--compress", codec)
    with tifffile.TiffFile("out.tif") as file:
        assert (file.pages[0].compression, file.pages[0].is_tiled) == (tag, True)
        assert not file.is_bigtiff
        assert file.asarray().tobytes() == values.tobytes()
    assert_equal(load_raster("out.tif"), values.astype("f8"))


@pytest.mark.parametrize("shape", [(1, 1), (1, 20, 30), (2, 3, 20, 30), (2, 1, 3, 2, 17, 16)])
def test_shape_survives(shape):
    values = make_values(shape)
    run_job("convert", save_array("in.h5", values), "out.tif")
    assert_equal(tifffile.imread("out.tif").reshape(shape), values)
    run_job("convert", "out.tif", "back.h5")
    assert_equal(load_array("back.h5"), values, strict=True)


@pytest.mark.parametrize("options", [[], ["--axes", "0,1,2"], ["--axes", "2,0"], ["--axes", "0"]])
def test_same_bits_as_hdf5(options):
    save_array("in.h5", make_values((9, 70, 83)))
    for name in ("out.h5", "out.tif"):
        run_job("filter", "in.h5", name, "--gaussian", 1.5, *options, "--compress", "zstd")
    assert tifffile.imread("out.tif").tobytes() == load_array("out.h5").tobytes()
    run_halotile("verify", "out.tif")


def test_uncompressed_tiles_waste_little_space():
    run_job("convert", save_array("in.h5", np.zeros((530, 600), "f4")), "out.tif")
    assert os.path.getsize("out.tif") < 1.1 * 530 * 600 * 4


@pytest.mark.parametrize(
    ("shape", "options", "cause"),
    [
        ((40,), [], "rows and columns"),
        ((40, 40), ["--chunks", "20x32"], "multiples of 16"),
        ((2, 40, 40), ["--chunks", "2x16x16"], "one plane"),
        ((40, 40), ["--compress", "lz4"], "gzip, zstd or lzw"),
        ((40, 40), ["--format", "hdf5"], "--format"),
    ],
)
def test_impossible_storage_is_refused(shape, options, cause):
    save_array("in.h5", np.zeros(shape))
    assert cause in run_refused("convert", "in.h5", "out.tif", *options, status=2)


def halve(values):
    rows, cols = values.shape[-2:]
    padded = np.full((*values.shape[:-2], rows + rows % 2, cols + cols % 2), np.nan)
    padded[..., :rows, :cols] = values
    blocks = padded.reshape(*values.shape[:-2], -1, 2, padded.shape[-1] // 2, 2)
    return np.nanmean(blocks, axis=(-3, -1))


def check_cog(path, level_count):
    """The layout that GDAL's validator requires."""
    with open_raster(path) as raster:
        assert raster.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert len(raster.overviews(1)) == level_count - 1
    contents = Path(path).read_bytes()
    with tifffile.TiffFile(path) as file:
        directories = [page.offset for page in file.pages]
        levels = [page for page in file.pages if not page.is_mask]
        tiles = [
            tile
            for page in reversed(levels)
            for tile in zip(page.dataoffsets, page.databytecounts, strict=True)
        ]
    assert directories == sorted(directories) and directories[0] == 192
    assert directories[-1] < tiles[0][0]
    assert all(a[0] + a[1] + 8 <= b[0] for a, b in itertools.pairwise(tiles))
    for offset, size in tiles:
        assert contents[offset - 4 : offset] == struct.pack("<I", size)
        assert contents[offset + size - 4 : offset + size] == contents[offset + size :][:4]


@pytest.mark.parametrize("options", [COG, ["--pyramid", "--chunks", "32x32"]])
@pytest.mark.parametrize("shape", [(101, 150), (3, 101, 150)])
def test_overviews(shape, options):
    values = make_values(shape)
    values[..., 3, 4] = -9999
    run_job("convert", save_raster("in.tif", values, nodata=-9999, **UTM), "out.tif", *options)
    expected = load_raster("in.tif")
    assert_equal(load_raster("out.tif"), expected)
    for level in range(3):
        expected = halve(expected)
        with open_raster("out.tif", overview_level=level) as overview:
            np.testing.assert_allclose(overview.read().squeeze(), expected, rtol=1e-6)
            assert overview.nodata == -9999
    if options == COG:
        check_cog("out.tif", 4)


def test_cog_is_compressed_unless_told_otherwise():
    save_raster("in.tif", np.zeros((600, 40), "u2"), **UTM)
    for options, compression in ([], 8), (["--compress", "none"], 1):
        run_job("convert", "in.tif", "out.tif", "--format", "cog", *options)
        check_cog("out.tif", 2)
        with tifffile.TiffFile("out.tif") as file:
            assert (file.pages[0].compression, file.pages[0].tile) == (compression, (512, 512))


@pytest.mark.parametrize("options", [[], COG, ["--region", "3:90,5:141"]])
def test_convert_keeps_the_mask(options):
    mask = np.random.default_rng(0).random((101, 150)) > 0.3
    save_raster("in.tif", make_values((3, 101, 150), "uint8"), mask=mask, **UTM)
    assert not run_job("convert", "in.tif", "out.tif", *options).get("not_carried")
    region = np.s_[:, 3:90, 5:141] if "--region" in options else ...
    assert_equal(load_raster("out.tif"), load_raster("in.tif")[region])
    if options == COG:
        check_cog("out.tif", 4)
        with open_raster("out.tif", overview_level=1) as overview:
            assert_equal(overview.read_masks(1) > 0, mask[::4, ::4])


def test_packing_and_fill_value():
    save_array("in.h5", np.array([[1.5, np.nan], [-2, 4]], "f4"), {"units": "m"})
    encoding = ["--dtype", "int16", "--pack", "0.5,10", "--fill-value", 99]
    run_job("filter", "in.h5", "out.tif", "--box", 1, *encoding)
    assert_equal(load_raster("out.tif"), load_array("in.h5"))
    with open_raster("out.tif") as raster:
        assert (raster.dtypes, raster.units) == (("int16",), ("m",))


def test_text_stays_text():
    text = 'a <b> & "c" &amp; µ\nd</Item>'
    members = {"descriptions": [text, "second"]}
    tags = {"NOTE": text, "TIFFTAG_ARTIST": "x", "STATISTICS_MEAN": "1"}
    save_raster("in.tif", make_values((2, 9, 9)), tags=tags, members=members)
    run_job("filter", "in.tif", "a<&>.tif", "--box", 3)
    with open_raster("a<&>.tif") as raster:
        tags = raster.tags()
        assert (tags["NOTE"], tags["TIFFTAG_ARTIST"]) == (text, "x")
        assert "STATISTICS_MEAN" not in tags
        assert raster.descriptions == (text, "second")
        assert json.loads(tags["halotile_recipe"])["inputs"]
    run_halotile("verify", "a<&>.tif")


def test_verify_finds_a_changed_tile():
    run_job("filter", save_raster("in.tif", make_values((40, 40))), "out.tif", "--gaussian", 1)
    with open_raster("out.tif", "r+") as raster:
        raster.write(raster.read() + 1)
    run_halotile("verify", "out.tif", status=3)


def test_statistics_sidecar_is_no_change_of_the_input():
    run_job("filter", save_raster("in.tif", make_values((40, 40))), "out.tif", "--gaussian", 1)
    item = '<Metadata><MDI key="STATISTICS_MEAN">1</MDI></Metadata>'
    template = '<PAMDataset><PAMRasterBand band="1">{}</PAMRasterBand></PAMDataset>'
    Path("in.tif.aux.xml").write_text(template.format(item))
    run_halotile("verify", "out.tif")
    Path("in.tif.aux.xml").write_text(template.format("<Scale>2</Scale>"))
    assert "in.tif" in run_refused("verify", "out.tif", status=1)


def test_replacing_removes_stale_sidecars():
    save_raster("in.tif", make_values((20, 20)), **UTM)
    save_raster("out.tif", make_values((5, 5)))
    Path("out.tif.aux.xml").write_text("<PAMDataset><GeoTransform>0,1,0,0,0,1</GeoTransform>")
    Path("out.tif.ovr").write_bytes(Path("out.tif").read_bytes())
    assert "--force" in run_refused("convert", "in.tif", "out.tif", status=1)
    run_job("convert", "in.tif", "out.tif")
    assert sorted(os.listdir()) == ["in.tif", "out.tif"]


def test_world_file_of_another_image_is_not_adopted():
    Path("out.tfw").write_text("1\n0\n0\n-1\n0\n0\n")
    assert "out.tfw" in run_refused("convert", save_array("in.h5", np.eye(3)), "out.tif", status=1)


def load_levels(path):
    with tifffile.TiffFile(path) as file:
        return [page.asarray().tobytes() for page in file.pages]


def describe_raster(path):
    with open_raster(path) as raster:
        return raster.profile, raster.tags()["NOTE"], raster.descriptions, raster.units


@pytest.fixture(params=[["--chunks", "32x48"], COG], ids=["tiff", "cog"])
def job(request):
    """A command without its output's name, which has written expected.tif."""
    members = {"descriptions": ["a", "b"], "units": ["m", "m"]}
    values = make_values((2, 150, 101))
    save_raster("in.tif", values, nodata=values[0, 0, 0], tags={"NOTE": 1}, members=members, **UTM)
    arguments = ["--gaussian", 2, "--band-rows", 32, *request.param]
    run_job("filter", "in.tif", "expected.tif", *arguments)
    return ["filter", "in.tif", "out.tif", *arguments]


def check_result():
    assert load_levels("out.tif") == load_levels("expected.tif")
    assert str(describe_raster("out.tif")) == str(describe_raster("expected.tif"))
    assert sorted(os.listdir()) == ["expected.tif", "in.tif", "out.tif"]
    run_halotile("verify", "out.tif")


@pytest.mark.parametrize("count", [3, 7])
def test_shards(job, count):
    for index in range(count):
        run_halotile(*job, "--shard", f"{index}/{count}", "--no-sync")
    assert "virtual" in run_refused("join", "out.tif", "--virtual", status=2)
    run_halotile("join", "out.tif", "--no-sync")
    check_result()


def test_resume_after_a_kill(job):
    job = [*job, "--threads", 1, "--no-sync"]
    commit = record_calls(*job).index("rename") + 1
    for at in (commit // 2, commit - 3, commit):
        os.remove("out.tif")
        kill_at_call(*job, at=at)
        assert not Path("out.tif").exists()
        assert json.loads(run_halotile(*job, "--json").stdout)["cells_resumed"] > 0
        check_result()


@pytest.mark.skipif(mpi_is_missing(), reason="halotile-mpi or mpirun is missing")
def test_mpi(job):
    command = ["mpirun", "-n", "3", HALOTILE_MPI, *map(str, job), "--no-sync", "--quiet"]
    subprocess.run(command, env={**MPI_ENVIRONMENT, **os.environ}, check=True, timeout=120)
    check_result()


def test_preview_equals_that_of_hdf5():
    values = make_values((60, 70))
    for source in save_raster("in.tif", values, compress="lzw"), save_array("in.h5", values):
        run_halotile("preview", source, f"{source}.bmp")
    assert Path("in.tif.bmp").read_bytes() == Path("in.h5.bmp").read_bytes()
