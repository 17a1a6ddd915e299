"""--memory bounds the resident size of the whole process, mapped pages included."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest
from harness import HALOTILE, run_halotile, run_refused, save_array

BASE_MIB = 64
BUDGET_MIB = 32


@pytest.fixture(scope="module")
def input_paths(tmp_path_factory):
    directory = tmp_path_factory.mktemp("large")
    array = np.tile(np.random.default_rng(0).integers(0, 9, (256, 16384), np.uint8), (8, 1))
    array = array.astype(np.float32)
    return {
        "plain": save_array(directory / "plain.h5", array),
        "chunked": save_array(
            directory / "chunked.h5", array, chunks=(256, 256), compression="lzf"
        ),
        "one chunk": save_array(directory / "one.h5", array, chunks=array.shape, compression="lzf"),
    }


def measure_peak_mib(*arguments):
    """A bare interpreter forks the command, or its peak would start from this large one's."""
    script = (
        "import os, sys;"
        "_, status, usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0);"
        "print(usage.ru_maxrss); sys.exit(status != 0)"
    )
    command = [sys.executable, "-S", "-c", script, HALOTILE, *map(str, arguments)]
    command += ["--no-sync"] * (arguments[0] == "filter")
    return int(subprocess.check_output(command)) / 1024


@pytest.mark.parametrize(
    ("source", "arguments"),
    [
        ("plain", "--gaussian 2 --threads 16"),
        ("plain", "--gaussian 30 --edge wrap"),
        ("plain", "--median 3 --box 101 --sobel x --dtype float64"),
        ("chunked", "--gaussian 2 --threads 8 --compress lz4"),
    ],
)
def test_run_stays_within_budget(input_paths, source, arguments):
    options = "--devices", "cpu", "--memory", f"{BUDGET_MIB}M"
    peak = measure_peak_mib("filter", input_paths[source], "out.h5", *arguments.split(), *options)
    assert peak < BUDGET_MIB + BASE_MIB


@pytest.mark.parametrize(
    "arguments",
    [
        "--gaussian 1 --compress lz4 --chunks 2048x1024",
        "--gaussian 1 --compress lz4 --chunks 8x8",
        "--max 2047 --edge wrap --verify 3",
    ],
)
def test_smallest_planned_budget_covers_output_verification(arguments):
    array = np.ones((2048, 4096), np.float32)
    save_array("in.h5", array, chunks=(1024, 4096), compression="lzf")
    command = "filter", "in.h5", "out.h5", "--devices", "cpu", *arguments.split(), "--memory"
    required_mib = int(re.search(r"--memory (\d+)M", run_refused(*command, "1M", status=2))[1])
    assert measure_peak_mib(*command, f"{required_mib}M") < required_mib + BASE_MIB


def test_budget_named_by_error_is_sufficient(input_paths):
    command = "filter", input_paths["one chunk"], "out.h5", "--gaussian", 1, "--devices", "cpu"
    line = run_refused(*command, "--memory", "32M", status=2)
    required_mib = int(re.search(r"chunks; it needs --memory (\d+)M", line)[1])
    assert measure_peak_mib(*command, "--memory", f"{required_mib}M") < required_mib + BASE_MIB


def test_compressed_output_fits_a_small_budget(input_paths):
    arguments = "--highpass", 1, "--compress", "lz4", "--devices", "cpu", "--threads", 16
    assert (
        measure_peak_mib("filter", input_paths["plain"], "out.h5", *arguments, "--memory", "16M")
        < 16 + BASE_MIB
    )


def test_budget_too_small_for_halo(input_paths):
    arguments = "--gaussian", 200, "--memory", "1M"
    assert "needs --memory" in run_refused(
        "filter", input_paths["plain"], "out.h5", *arguments, status=2
    )


def test_default_budget_fits_slurm_limit(input_paths):
    slurm = {"SLURM_MEM_PER_NODE": "100", "SLURM_CPUS_PER_TASK": "1"}
    arguments = "--gaussian", 8, "--dry-run", "--json"
    plan = json.loads(
        run_halotile("filter", input_paths["plain"], "out.h5", *arguments, env=slurm).stdout
    )["plan"]
    assert plan["memory_bytes"] <= 50 << 20
    assert plan["threads"] == 1


@pytest.mark.parametrize("filters", [{}, {"shuffle": True, "fletcher32": True}])
def test_budget_named_by_verify_is_sufficient_for_one_chunk(filters):
    """Level 0 keeps the stored chunk as large as the decoded one, which is the worst case."""
    array = np.ones((3072, 4096), np.float32)
    save_array("in.h5", array, chunks=array.shape, compression=0, **filters)
    run_halotile(
        "filter", "in.h5", "out.h5", "--max", 1, "--devices", "cpu", "--verify", 0, "--no-sync"
    )
    line = run_refused("verify", "out.h5", "--memory", "8M", status=2)
    required_mib = int(re.search(r"--memory (\d+)M", line)[1])
    assert required_mib <= 4.5 * array.nbytes / 2**20
    assert (
        measure_peak_mib("verify", "out.h5", "--memory", f"{required_mib}M")
        < required_mib + BASE_MIB
    )
