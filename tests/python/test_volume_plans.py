"""How volumes and awkward chunks stream: budgets, halos, staging, shards, MPI and resume."""

import itertools
import json
import math
import os

import h5py
import numpy as np
import pytest
from cluster import mpi_is_missing
from faults import kill_at_call, list_directory, record_calls
from harness import filter_values, load_array, run_halotile, save_array
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from test_memory import BASE_MIB, measure_peak_mib
from test_mpi import run_ranks

FILTER = "filter", "in.h5", "out.h5", "--force", "--no-sync"
CPU = "--devices", "cpu", "--threads", 2


def generate_values(shape, dtype="f4"):
    return np.random.default_rng(0).integers(0, 16, shape, "u1").astype(dtype)


def save_compressed(values, chunks):
    save_array("in.h5", values, chunks=chunks, compression="lzf")
    return math.prod(-(-size // length) for size, length in zip(values.shape, chunks, strict=True))


def run_report(*arguments):
    return json.loads(run_halotile(*FILTER, "--json", *arguments).stdout)


def get_band_shape(report):
    return tuple(report["plan"][f"band_{axis}"] for axis in ("frames", "rows", "cols"))


@pytest.mark.parametrize("edge", ["reflect", "wrap"])
def test_budget_below_the_halo_frames_gives_the_same_bits(edge):
    values = generate_values((2, 23, 301, 701))
    steps = "--gaussian", "2,1,1", "--edge", edge
    expected = filter_values(values, *steps)
    smooth = ndimage.gaussian_filter(values[1], (2, 1, 1), mode=edge)
    assert_allclose(expected[1], smooth, rtol=1e-5)
    report = run_report(*steps, "--memory", "7M", "--threads", 1)
    assert math.prod(get_band_shape(report)) < 301 * 701 * 2
    assert_array_equal(load_array("out.h5"), expected)


@pytest.mark.parametrize("edge", ["nearest", "wrap"])
def test_frames_of_the_halo_are_read_once(edge):
    values = generate_values((1500, 16, 256))
    save_array("in.h5", values)
    report = run_report("--axes", 0, "--box", 41, "--edge", edge, "--memory", "12M", "--threads", 1)
    assert get_band_shape(report)[0] < 750
    assert report["bytes_read"] <= values.nbytes * (1500 + 40 * (edge == "wrap")) / 1500
    expected = ndimage.uniform_filter1d(values, 41, axis=0, mode=edge)
    assert_allclose(load_array("out.h5"), expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("chunks", "axes"),
    [
        ((240, 10, 10), "1,2"),
        ((1, 200, 200), "0,2"),
        ((1, 200, 200), "0"),
        ((32, 32, 32), "0,1,2"),
    ],
)
def test_chunks_are_decoded_about_once_when_the_input_exceeds_the_budget(chunks, axes):
    values = generate_values((240, 200, 200))
    chunk_count = save_compressed(values, chunks)
    report = run_report("--axes", axes, "--box", 3, "--memory", "32M", *CPU)
    assert chunk_count <= report["chunks_decoded"] <= 1.3 * chunk_count
    size = [3 if str(axis) in axes else 1 for axis in range(3)]
    assert_allclose(load_array("out.h5"), ndimage.uniform_filter(values, size), rtol=1e-5)


@pytest.mark.parametrize(
    ("before", "after"), list(itertools.permutations([(1, 190, 210), (500, 16, 16)]))
)
def test_conflicting_chunks_are_staged_within_the_budget(before, after):
    values = generate_values((500, 190, 210))
    chunk_count = save_compressed(values, before)
    options = "--chunks", "x".join(map(str, after)), "--memory", "24M", "--threads", 2
    command = "convert", "in.h5", "out.h5", "--force", "--no-sync", "--compress", "none", *options
    report = json.loads(run_halotile(*command, "--json").stdout)
    assert report["plan"]["stages_input"]
    assert report["chunks_decoded"] == chunk_count
    assert_array_equal(load_array("out.h5"), values)
    assert list_directory() == ["in.h5", "out.h5"]
    assert measure_peak_mib(*command) <= 24 + BASE_MIB


def test_staged_input_supplies_halos_that_wrap():
    values = generate_values((300, 160, 160))
    save_compressed(values, (300, 8, 8))
    options = "--chunks", "1x160x160", "--memory", "14M", "--threads", 1
    assert run_report("--max", "3,3,3", "--edge", "wrap", *options)["plan"]["stages_input"]
    assert_array_equal(load_array("out.h5"), ndimage.maximum_filter(values, 3, mode="wrap"))


@pytest.mark.parametrize("steps", ["--gaussian 2,2,2", "--reduce std", "--reduce median"])
def test_peak_memory_of_a_volume_stays_within_the_budget(steps):
    save_array("in.h5", generate_values((24, 2048, 2048), "u1"))
    assert measure_peak_mib(*FILTER, *steps.split(), "--memory", "40M", *CPU) <= 40 + BASE_MIB


@pytest.mark.parametrize("shape", [(37, 20, 30), (4, 9, 20, 30)])
def test_shards_and_ranks_give_the_bits_of_one_process(shape):
    steps = "--median", "3,3,3", "--gaussian", "2,1,1", "--edge", "wrap", "--no-sync"
    expected = filter_values(generate_values(shape), *steps)
    for index in range(3):
        run_halotile("filter", "in.h5", "joined.h5", *steps, "--shard", f"{index}/3")
    run_halotile("join", "joined.h5", "--no-sync")
    assert_array_equal(load_array("joined.h5"), expected)
    if not mpi_is_missing():
        run_ranks(3, "filter", "in.h5", "ranks.h5", *steps, "--compress", "gzip")
        assert_array_equal(load_array("ranks.h5"), expected)


@pytest.mark.parametrize(
    ("shape", "steps"),
    [((2, 60, 200, 300), "--gaussian 1,1,1"), ((40, 3, 256, 512), "--reduce mean:1 --box 3")],
)
def test_killed_run_resumes_under_another_budget(shape, steps):
    expected = filter_values(generate_values(shape), *steps.split())
    command = "filter", "in.h5", "out.h5", *steps.split(), "--threads", 1, "--devices", "cpu"
    os.remove("out.h5")
    calls = record_calls(*command, "--memory", "12M")
    os.remove("out.h5")
    kill_at_call(*command, "--memory", "12M", at=len(calls) // 2)
    report = json.loads(run_halotile(*command, "--memory", "20M", "--json").stdout)
    assert 0 < report["cells_resumed"] < expected.size
    assert_array_equal(load_array("out.h5"), expected)


def test_verification_of_everything_finds_one_element_in_a_later_volume():
    filter_values(generate_values((3, 70, 20, 30)), "--gaussian", "1,1,1")
    report = json.loads(run_halotile("verify", "out.h5", "--verify", "all", "--json").stdout)
    assert report["verified"]["cells"] == 3 * 70 * 20 * 30
    with h5py.File("out.h5", "a") as file:
        file["data"][2, 64, 7, 9] += 0.01
    assert "row 7, column 9" in run_halotile("verify", "out.h5", "--verify", "all", status=3).stderr
