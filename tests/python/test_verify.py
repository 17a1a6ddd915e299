"""`halotile verify`, and the verification of an ordinary run."""

import json
import os
from pathlib import Path

import h5py
import numpy as np
import pytest
from harness import filter_values, run_halotile, run_refused, save_array
from random_cases import generate_case


def make_terrain(rows=200, cols=300):
    y, x = np.indices((rows, cols))
    return (1000 + 0.02 * y + 3 * np.sin(x / 50)).astype("f4")


def run_and_read_verified(*arguments):
    run_halotile(*arguments, "--report", "report.json")
    return json.loads(Path("report.json").read_text())["verified"]


def corrupt_output(index, change):
    with h5py.File("out.h5", "r+") as file:
        file["data"][index] = change(file["data"])


def test_run_is_verified_unless_disabled():
    command = (
        "filter",
        save_array("in.h5", make_terrain()),
        "out.h5",
        "--gaussian",
        1,
        "--force",
        "--no-sync",
    )
    checks = run_and_read_verified(*command, "--band-rows", 50)
    assert checks["bands"] == 4 and checks["regions"] > 0
    assert run_and_read_verified(*command, "--verify", 7)["regions"] == 7
    assert run_and_read_verified(*command, "--verify", "all")["cells"] == 200 * 300
    assert run_and_read_verified(*command, "--verify", 0) == {"bands": 0, "regions": 0, "cells": 0}


@pytest.mark.parametrize("steps", ["--max 8193", "--box 2049", "--gaussian 200"])
def test_every_band_is_checked_under_a_wide_window(steps, device):
    command = "filter", save_array("in.h5", make_terrain()), "out.h5", *steps.split(), "--no-sync"
    assert run_and_read_verified(*command, "--band-rows", 20, "--devices", device)["bands"] == 10


def test_chain_of_huge_windows_is_verified():
    source = save_array("in.h5", make_terrain(1200, 1200))
    checks = run_and_read_verified(
        "filter", source, "out.h5", "--max", 2001, "--min", 2001, "--no-sync"
    )
    assert checks["regions"] > 0


@pytest.mark.parametrize("seed", range(400, 420))
def test_verify_needs_only_the_stored_recipe(seed):
    case = generate_case(seed)
    actual = filter_values(case.stored, *case.build_arguments(), attrs=case.attrs)
    for weight_file in Path().glob("*.txt"):
        weight_file.unlink()
    assert run_and_read_verified("verify", "out.h5", "--verify", "all")["cells"] == actual.size


def test_verify_accepts_sums_and_patterns():
    run_halotile("generate", "random", "a.h5", "--shape", "2x30x40", "--seed", 2**63 + 5)
    run_halotile("generate", "julia", "b.h5", "--shape", "2x30x40", "--c", "0.285,0.01")
    run_halotile("sum", "a.h5", "b.h5", "c.h5", "--weights", "0.1,-3")
    for name in ("a.h5", "b.h5", "c.h5"):
        assert run_and_read_verified("verify", name, "--verify", "all")["cells"] == 2400


def test_verify_works_from_another_directory(monkeypatch):
    filter_values(make_terrain(), "--box", 3)
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert run_and_read_verified("verify", "../out.h5")["regions"] > 0


@pytest.mark.parametrize("value", [np.nan, 0, np.inf, 1002.5])
def test_corrupt_element_is_named(value):
    filter_values(make_terrain(), "--gaussian", 2)
    corrupt_output((123, 45), lambda _: value)
    line = run_refused("verify", "out.h5", "--verify", "all", status=3)
    assert "row 123, column 45" in line and f"is {value}" in line


def test_filled_missing_element_is_a_mismatch():
    values = make_terrain()
    values[7, 9] = np.nan
    filter_values(values, "--gaussian", 2)
    corrupt_output((7, 9), lambda data: data[7, 10])
    assert "missing" in run_refused("verify", "out.h5", "--verify", "all", status=3)


def test_samples_detect_smooth_data_shifted_by_one_row():
    filter_values(make_terrain(), "--gaussian", 2)
    corrupt_output(np.s_[100:150], lambda data: data[101:151])
    assert "verification failed" in run_refused("verify", "out.h5", status=3)


def test_a_changed_input_is_reported():
    filter_values(make_terrain(), "--box", 3)
    save_array("in.h5", make_terrain() + 1)
    os.utime("in.h5", (1, 1))
    line = run_refused("verify", "out.h5", status=1)
    assert "in.h5" in line and "changed" in line


def test_a_missing_input_is_reported():
    filter_values(make_terrain(), "--box", 3)
    os.remove("in.h5")
    assert "in.h5" in run_refused("verify", "out.h5", status=1)


def test_an_input_that_moved_with_the_output_is_found():
    for directory in ("old/raw", "old/results", "archive"):
        os.makedirs(directory)
    run_halotile(
        "filter",
        save_array("old/raw/in.h5", make_terrain()),
        "old/results/out.h5",
        "--box",
        3,
        "--no-sync",
    )
    os.rename("old", "archive/new")
    os.utime(save_array("in.h5", make_terrain() + 1), (1, 1))  # only its name and size match
    assert "new/raw/in.h5" in run_halotile("verify", "archive/new/results/out.h5").stderr
    os.remove("archive/new/raw/in.h5")
    assert "../raw/in.h5 is gone" in run_refused("verify", "archive/new/results/out.h5", status=1)


def test_names_need_not_be_utf8():
    source = os.fsdecode(b"caf\xe9.h5")
    with h5py.File(source, "w") as file:
        file[b"d\xe9"] = make_terrain()
    run_halotile("filter", source, "out.h5", "--box", 3, "--no-sync")
    run_halotile("verify", "out.h5")


@pytest.mark.parametrize("dataset", ["", ":/data"])
def test_verify_of_shard_asks_for_join(dataset):
    run_halotile(
        "filter",
        save_array("in.h5", make_terrain()),
        "out.h5",
        "--box",
        3,
        "--shard",
        "0/2",
        "--no-sync",
    )
    assert "join" in run_refused("verify", f"out.h5.shard-0-of-2{dataset}", status=2)


def test_a_file_with_no_recipe_is_refused():
    assert "recipe" in run_refused("verify", save_array("in.h5", make_terrain()), status=1)


EXTREME_STEPS = [
    "--gaussian 1 --truncate 30 --missing fill",
    "--box 19 --sharpen 1,50",
    "--gradient 1 --spacing 1e-3 --median 3 --box 3",
    "--taps 1e-30,1,1e-30 --taps 1e-25,0 --missing fill",
    "--taps 1e18,-1e18 --max 3 --laplacian 0",
    "--mask 1e-60,-1,1 --max-mask 1e-60,1,0",
    "--highpass 2 --dtype int16 --fill-value 0",
]


@pytest.mark.parametrize("steps", EXTREME_STEPS)
def test_extreme_data_causes_no_false_mismatch(steps, device):
    rng = np.random.default_rng(1)
    limits = np.finfo("f4")
    kinds = [0, 1, limits.smallest_subnormal * 50, limits.smallest_normal, 1e19, limits.max, np.nan]
    values = np.kron(rng.choice(kinds, (5, 6)), np.ones((30, 30))) * rng.uniform(0.9, 1, (150, 180))
    for special in (np.inf, -np.inf, np.nan, limits.min):
        values[rng.random(values.shape) < 0.0005] = special
    source = save_array("in.h5", values.astype("f4"))
    options = "--verify", "all", "--devices", device, "--no-sync"
    assert (
        run_and_read_verified("filter", source, "out.h5", *steps.split(), *options)["cells"]
        == values.size
    )
