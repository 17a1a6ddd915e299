"""Zarr outputs, pyramids and outputs of several arrays under kills, stops, shards and MPI."""

import os
import random
import shutil
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest
from cluster import HALOTILE_MPI, MPI_ENVIRONMENT, mpi_is_missing
from faults import (
    kill_at_call,
    list_directory,
    make_fault_env,
    pause_at_call,
    record_calls,
    stop_at_call,
)
from harness import run_halotile, run_refused
from zarr_stores import load_image, make_values, run_with_report, save_image, save_zarr, zarr

KILL_POINTS = int(os.environ.get("HALOTILE_KILL_POINTS", "4"))
STORAGES = {
    "files": ("out.zarr", "--chunks", "2x32x64", "--format", "zarr2", "--compress", "blosc"),
    "zarr shards": ("out.zarr", "--chunks", "1x16x16", "--compress", "zstd"),
    "uncompressed": ("out.zarr", "--chunks", "1x16x16"),
    "contiguous": ("out.h5",),
    "chunked": ("out.h5", "--chunks", "2x32x64", "--compress", "gzip"),
}

with_each_storage = pytest.mark.parametrize("storage", STORAGES.values(), ids=STORAGES)


def make_command(storage, *options):
    pyramid = ("--pyramid",) if storage[0] == "out.zarr" else ()
    plan = ("--band-rows", 32, "--threads", 1, "--devices", "cpu")
    return (
        "filter",
        "in.h5",
        *storage,
        "--gaussian",
        1,
        "--variables",
        "a,b",
        *pyramid,
        *plan,
        *options,
    )


def load_all_arrays(path):
    if path == "out.h5":
        with h5py.File(path) as file:
            return {name: file[name][...].tobytes() for name in "ab"}
    members = zarr.open_group(path, mode="r").members(max_depth=None)
    return {name: node[...].tobytes() for name, node in members if isinstance(node, zarr.Array)}


@pytest.fixture
def expected(storage):
    with h5py.File("in.h5", "w") as file:
        file["a"] = make_values((3, 130, 160))
        file["b"] = make_values((3, 130, 160), "i2", seed=1)
    run_halotile(*make_command(storage, "--no-sync"))
    arrays = load_all_arrays(storage[0])
    remove_output(storage)
    return arrays


def remove_output(storage):
    (shutil.rmtree if storage[0] == "out.zarr" else os.remove)(storage[0])


def assert_finished(storage, expected):
    assert list_directory() == ["in.h5", storage[0]]
    assert load_all_arrays(storage[0]) == expected


@with_each_storage
@pytest.mark.parametrize("remote", [False, True])
def test_killed_runs_resume(storage, expected, remote):
    command = make_command(storage, "--no-sync", "--force")
    call_count = len(record_calls(*command, remote=remote))
    remove_output(storage)
    generator = random.Random(call_count)
    for _ in range(KILL_POINTS // 2):
        for at in (generator.randrange(1, call_count), generator.randrange(1, call_count // 8)):
            kill_at_call(*command, at=at, remote=remote)
            assert not Path(storage[0]).exists() or load_all_arrays(storage[0]) == expected
        run_halotile(*command, env=make_fault_env(remote=remote))
        assert_finished(storage, expected)


@pytest.mark.parametrize("storage", [STORAGES["zarr shards"]])
def test_stopped_run_keeps_its_work_and_recomputes_damage(storage, expected):
    command = make_command(storage)
    call_count = len(record_calls(*command, "--no-sync", calls="pwrite"))
    remove_output(storage)
    stop_at_call(*command, at=call_count // 2, calls="pwrite")
    [damaged] = Path("out.zarr.halotile-work").glob("cells.*/a/c/0/0/0")
    damaged.write_bytes(damaged.read_bytes()[::-1])
    assert run_with_report(*command)["cells_resumed"] > 0
    assert_finished(storage, expected)


@with_each_storage
def test_shards_join(storage, expected):
    for index in (2, 0, 1, 0):
        run_halotile(*make_command(storage, "--shard", f"{index}/3", "--no-sync"))
    run_halotile("join", storage[0])
    assert_finished(storage, expected)
    run_halotile("verify", f"{storage[0]}:/b")


@pytest.mark.parametrize("has_image", [False, True])
def test_join_keeps_the_structure_of_the_input(has_image):
    data = make_values((2, 3, 40, 50), "u2")
    if has_image:
        save_image("in.zarr", data, "0.4", [1, 2, 0.5, 0.5])
    else:
        save_zarr("in.zarr", data, (1, 2, 16, 16), fill_value=77)
    options = ("--median", "3,3,3", "--pyramid", "--no-sync")
    run_halotile("filter", "in.zarr", "whole.zarr", *options)
    for index in range(7):
        run_halotile("filter", "in.zarr", "out.zarr", *options, "--shard", f"{index}/7")
    assert "HDF5" in run_refused("join", "out.zarr", "--virtual", status=2)
    run_halotile("join", "out.zarr")
    (ome, levels), (expected_ome, expected_levels) = map(load_image, ("out.zarr", "whole.zarr"))
    assert ome["multiscales"] == expected_ome["multiscales"]
    for level, expected_level in zip(levels, expected_levels, strict=True):
        assert level.fill_value == expected_level.fill_value
        np.testing.assert_array_equal(level[...], expected_level[...])


@pytest.mark.parametrize("storage", [STORAGES["files"]])
def test_join_names_a_damaged_shard(storage, expected):
    for index in range(2):
        run_halotile(*make_command(storage, "--shard", f"{index}/2", "--no-sync"))
    os.remove(next(Path("out.zarr.shard-1-of-2/b").glob("*/*/*")))
    assert "shard-1-of-2 is damaged" in run_refused("join", "out.zarr", status=1)
    run_halotile(*make_command(storage, "--shard", "1/2", "--no-sync", "--force"))
    run_halotile("join", "out.zarr")
    assert_finished(storage, expected)


@pytest.mark.skipif(mpi_is_missing(), reason="halotile-mpi or mpirun is missing")
@with_each_storage
@pytest.mark.parametrize("remote", [False, True])
def test_ranks_finish_the_work_of_a_killed_process(storage, expected, remote):
    command = make_command(storage, "--no-sync")
    kill_at_call(*command, at=12, calls="pwrite", remote=remote)
    environment = {**MPI_ENVIRONMENT, **os.environ, **make_fault_env(remote=remote)}
    arguments = ["mpirun", "-n", "3", HALOTILE_MPI, *map(str, command)]
    done = subprocess.run(arguments, capture_output=True, env=environment, timeout=120)
    assert done.returncode == 0, done.stderr
    assert_finished(storage, expected)


@pytest.mark.parametrize("storage", [STORAGES["files"]])
@pytest.mark.parametrize("remote", [False, True])
def test_kill_at_each_rename_of_a_replacement_or_a_join(storage, expected, remote):
    command = make_command(storage, "--no-sync", "--force")
    for index in range(2):
        run_halotile(*command, "--shard", f"{index}/2")
    kill_at_call("join", "out.zarr", at=3 if remote else 2, calls="rename", remote=remote)
    run_halotile("join", "out.zarr")
    assert_finished(storage, expected)
    for at in range(1, len(record_calls(*command, calls="rename", remote=remote)) + 1):
        kill_at_call(*command, at=at, calls="rename", remote=remote)
        assert not Path("out.zarr").exists() or load_all_arrays("out.zarr") == expected
        assert run_with_report(*command)["cells_resumed"] > 0
        assert_finished(storage, expected)


def test_verification_detects_a_wrong_level():
    save_zarr("in.zarr", make_values((32, 32)), (16, 16), compressors=None)
    command = ("convert", "in.zarr", "out.zarr", "--pyramid", "--no-sync")
    call_count = len(record_calls(*command, calls="pwrite"))
    shutil.rmtree("out.zarr")
    with pause_at_call(*command, at=call_count - 1, calls="pwrite") as paused:
        [chunk] = Path("out.zarr.halotile-work").glob("cells.*/1/c/0/0")
        chunk.write_bytes(chunk.read_bytes()[:-4] + np.float32(-1).tobytes())
        assert "row 15, column 15" in paused.finish(status=3)[0]
    assert list_directory() == ["in.zarr"]
