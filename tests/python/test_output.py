"""What an output may replace, and how its elements are stored."""

import json
import os
import resource
import subprocess
from pathlib import Path

import h5py
import hdf5plugin
import netCDF4
import numpy as np
import pytest
from faults import list_directory, make_fault_env, pause_at_call, record_calls
from harness import HALOTILE, load_array, run_halotile, run_refused, save_array

DATA = np.random.default_rng(1).random((60, 70), np.float32)
COPY = ("--gaussian", 0)


@pytest.fixture(autouse=True)
def save_input(enter_temporary_directory):
    save_array("in.h5", DATA)


def assert_rejected_and_intact(name, *arguments, status=1):
    before = Path(name).read_bytes()
    line = run_refused(*arguments, status=status)
    assert Path(name).read_bytes() == before
    return line


def test_existing_output_requires_force():
    save_array("out.h5", DATA[:3])
    assert "--force" in assert_rejected_and_intact("out.h5", "filter", "in.h5", "out.h5", *COPY)
    run_halotile("filter", "in.h5", "out.h5", *COPY, "--force")
    assert np.array_equal(load_array("out.h5"), DATA)
    assert list_directory() == ["in.h5", "out.h5"]


@pytest.mark.parametrize("remote", [False, True])
def test_file_created_during_run_is_kept(remote):
    with pause_at_call(
        "filter", "in.h5", "out.h5", *COPY, at=1, calls="fsync", remote=remote
    ) as job:
        Path("out.h5").write_text("mine")
        (line,) = job.finish(status=1)
    assert "out.h5 exists" in line
    assert Path("out.h5").read_text() == "mine"


@pytest.mark.parametrize("name", ["in.h5", "./in.h5:/other", "hard.h5", "soft.h5"])
def test_input_is_never_replaced(name):
    os.link("in.h5", "hard.h5")
    os.symlink("in.h5", "soft.h5")
    line = assert_rejected_and_intact("in.h5", "filter", "in.h5", name, *COPY, "--force", status=2)
    assert "is an input" in line


def test_indirect_inputs_are_never_replaced():
    layout = h5py.VirtualLayout(DATA.shape, DATA.dtype)
    layout[...] = h5py.VirtualSource("in.h5", "data", DATA.shape)
    with h5py.File("view.h5", "w") as file:
        file.create_virtual_dataset("data", layout)
    assert_rejected_and_intact("in.h5", "filter", "view.h5", "in.h5", *COPY, "--force", status=2)
    Path("taps.txt").write_text("1,2,1")
    taps = ("--taps", "@taps.txt", "--force")
    assert_rejected_and_intact("taps.txt", "filter", "in.h5", "taps.txt", *taps, status=2)


@pytest.mark.parametrize("names", [["data", "results/fit"], ["results/fit"]])
def test_file_with_other_datasets_is_never_replaced(names):
    with h5py.File("out.h5", "w", userblock_size=1024) as file:
        for name in names:
            file[name] = DATA
    line = assert_rejected_and_intact("out.h5", "filter", "in.h5", "out.h5", *COPY, "--force")
    assert "/results/fit" in line


def test_file_with_links_is_never_replaced():
    with h5py.File("out.h5", "w") as file:
        file["frames"] = h5py.ExternalLink("elsewhere.h5", "/data")
    assert "/frames" in assert_rejected_and_intact(
        "out.h5", "filter", "in.h5", "out.h5", *COPY, "--force"
    )


def test_unreadable_hdf5_file_is_never_replaced():
    Path("out.h5").write_bytes(Path("in.h5").read_bytes()[:3000])
    line = assert_rejected_and_intact("out.h5", "filter", "in.h5", "out.h5", *COPY, "--force")
    assert "cannot tell what out.h5 holds" in line


def test_force_replaces_a_file_that_is_not_hdf5():
    Path("out.h5").touch()
    run_halotile("filter", "in.h5", "out.h5", *COPY, "--force")
    assert np.array_equal(load_array("out.h5"), DATA)


def test_sum_replaces_only_file_with_recipe():
    save_array("b.h5", DATA)
    save_array("c.h5", DATA)
    assert "recipe" in assert_rejected_and_intact("c.h5", "sum", "in.h5", "b.h5", "c.h5", "--force")
    run_halotile("sum", "in.h5", "b.h5", "total.h5")
    run_halotile("sum", "in.h5", "b.h5", "c.h5", "total.h5", "--force")
    np.testing.assert_allclose(load_array("total.h5"), 3 * DATA, rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("directory", "a directory"),
        ("pipe", "not an ordinary file"),
        ("absent/out.h5", "directory exists"),
    ],
)
def test_name_of_non_regular_file_is_rejected(name, cause):
    os.mkdir("directory")
    os.mkfifo("pipe")
    assert cause in run_refused("filter", "in.h5", name, *COPY, "--force", status=1)


def test_output_larger_than_free_space_is_rejected():
    line = run_refused("generate", "random", "out.h5", "--shape", "100000000x100000000", status=1)
    assert "free space" in line


@pytest.mark.parametrize("storage", [(), ("--compress", "gzip")])
def test_output_over_file_size_limit_is_rejected(storage):
    result = subprocess.run(
        [HALOTILE, "filter", "in.h5", "out.h5", "--box", "1", "--quiet", *storage],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (8000, 8000)),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1
    assert "file size limit" in result.stderr
    assert list_directory() == ["in.h5"]


@pytest.mark.parametrize("sync", [(), ("--no-sync",)])
def test_replacement_follows_symlink_and_keeps_hard_links(sync):
    os.mkdir("scratch")
    os.symlink(save_array("scratch/out.h5", DATA[:2]), "out.h5")
    os.link("scratch/out.h5", "backup.h5")
    run_halotile("filter", "in.h5", "out.h5", *COPY, "--force", *sync)
    assert os.listdir("scratch") == ["out.h5"]
    assert np.array_equal(load_array("scratch/out.h5"), DATA)
    assert np.array_equal(load_array("backup.h5"), DATA[:2])


@pytest.mark.parametrize("name", ["n" * 255, "-two words %s é.h5"])
def test_unusual_names_are_accepted(name):
    run_halotile("filter", "in.h5", f"./{name}", *COPY)
    assert list_directory() == sorted(["in.h5", name])
    assert np.array_equal(load_array(name), DATA)


def test_file_is_flushed_before_rename_and_directory_after():
    job = ("filter", "in.h5", "out.h5", *COPY)
    assert record_calls(*job, calls="fsync rename") == ["fsync", "rename", "fsync"]
    assert record_calls(*job, "--force", "--no-sync", calls="fsync") == []


@pytest.mark.parametrize("remote", [False, True])
@pytest.mark.parametrize("axes", ["1,2", "2,1", "0,1", "2,0"])
def test_large_file_is_written_by_mapping_and_by_pwrite(axes, remote):
    data = np.random.default_rng(2).random((9, 300, 401), np.float32)
    save_array("in.h5", data)
    run_halotile(
        "filter", "in.h5", "out.h5", *COPY, "--axes", axes, env=make_fault_env(remote=remote)
    )
    assert np.array_equal(load_array("out.h5"), data)
    with h5py.File("out.h5") as file:
        assert file["data"].id.get_offset() % 4096 == 0


@pytest.mark.parametrize(
    ("codec", "filter_id"),
    [("gzip", h5py.h5z.FILTER_DEFLATE), ("zstd:5", hdf5plugin.ZSTD_ID), ("lz4", hdf5plugin.LZ4_ID)],
)
def test_compressed_output(codec, filter_id):
    data = (np.arange(700 * 600).reshape(700, 600) // 7).astype(np.float32)
    save_array("in.h5", data)
    run_halotile("filter", "in.h5", "out.h5", *COPY, "--compress", codec)
    assert np.array_equal(load_array("out.h5"), data)
    assert os.path.getsize("out.h5") < data.nbytes / 4
    with h5py.File("out.h5") as file:
        creation = file["data"].id.get_create_plist()
        filters = [creation.get_filter(i)[0] for i in range(creation.get_nfilters())]
        assert filters == [h5py.h5z.FILTER_SHUFFLE, filter_id]
        assert file["data"].chunks == (512, 512)


def test_stock_tools_read_gzip():
    run_halotile("filter", "in.h5", "out.h5", *COPY, "--compress", "gzip", "--chunks", "16x32")
    dump = ["h5dump", "-d", "/data", "-b", "NATIVE", "-o", "values", "out.h5"]
    subprocess.run(dump, check=True, capture_output=True)
    assert Path("values").read_bytes() == DATA.tobytes()
    with netCDF4.Dataset("out.h5") as file:
        assert np.array_equal(file["data"][...], DATA)


@pytest.mark.parametrize(
    ("shape", "options", "chunks"),
    [
        ((60, 70), ("--chunks", "16x1000"), (16, 70)),
        ((300000,), ("--compress", "lz4"), (262144,)),
        ((100000, 3), ("--compress", "lz4"), (87040, 3)),
        ((100, 64, 64), ("--compress", "lz4"), (64, 64, 64)),
        ((2, 200, 200), ("--compress", "lz4"), (1, 200, 200)),
    ],
)
def test_chunk_shapes(shape, options, chunks):
    data = np.random.default_rng(3).random(shape, np.float32)
    save_array("in.h5", data)
    run_halotile("filter", "in.h5", "out.h5", *COPY, *options)
    with h5py.File("out.h5") as file:
        assert file["data"].chunks == chunks
        assert np.array_equal(file["data"], data)


def test_oversized_chunk_is_rejected():
    shape = ("--shape", "40000x40000", "--chunks", "40000x40000")
    assert "limit of 1.0 GiB" in run_refused("generate", "random", "out.h5", *shape, status=2)


def test_long_recipe_is_not_truncated():
    taps = np.random.default_rng(4).random(8001)
    np.savetxt("taps.txt", taps)
    run_halotile("filter", "in.h5", "out.h5", "--taps-x", "@taps.txt", "--verify", 0)
    with h5py.File("out.h5") as file:
        recipe = file["data"].attrs["halotile_recipe"]
    assert len(recipe) > 1 << 16
    assert isinstance(json.loads(recipe), dict)


@pytest.mark.parametrize(
    "name",
    [
        "o.Fits",
        "o.fits.gz",
        "o.mat",
        "o.n5/",
        "o.npy",
        "o.png",
        "o.grib2",
        "o.GRB:/data",
        "o.csv",
    ],
)
def test_extension_of_other_format_is_rejected(name):
    extension = name.split(":")[0].rstrip("/").rpartition(".")[2]
    for command in (
        ("filter", "in.h5", name, *COPY),
        ("filter", "in.h5", name, *COPY, "--shard", "0/2"),
        ("join", name),
    ):
        assert f"does not write .{extension} files" in run_refused(*command, status=2)


def test_symlink_to_other_format_is_rejected():
    Path("image.tif").write_bytes(b"II*\0")
    os.symlink("image.tif", "out.h5")
    command = "filter", "in.h5", "out.h5", *COPY, "--force"
    assert ".tif" in assert_rejected_and_intact("image.tif", *command, status=2)


@pytest.mark.parametrize("name", ["o.tif.h5", "o.nc", "o.nxs", "o.he5", "tif", "d.zarr/o", "o."])
def test_other_names_hold_hdf5(name):
    os.mkdir("d.zarr")
    run_halotile("filter", "in.h5", name, *COPY, "--no-sync")
    assert np.array_equal(load_array(name), DATA)
