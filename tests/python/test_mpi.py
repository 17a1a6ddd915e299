"""halotile-mpi under mpirun."""

import contextlib
import json
import os
import signal
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest
import slow_disk
from cluster import HALOTILE_MPI, MPI_ENVIRONMENT, mpi_is_missing
from faults import make_fault_env
from harness import load_array, run_halotile, save_array

pytestmark = pytest.mark.skipif(mpi_is_missing(), reason="halotile-mpi or mpirun is missing")

LONG_FILTER = ["filter", "in.h5", "out.h5", *slow_disk.STEPS]


@contextlib.contextmanager
def start_ranks(ranks, *arguments, env=os.environ):
    with subprocess.Popen(
        ["mpirun", "-n", str(ranks), HALOTILE_MPI, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env={**MPI_ENVIRONMENT, **env},
    ) as job:
        try:
            yield job
        finally:
            job.terminate()


def run_ranks(ranks, *arguments, status=0, env=os.environ):
    with start_ranks(ranks, *arguments, env=env) as job:
        stdout, stderr = job.communicate(timeout=120)
    assert job.returncode == status, stderr
    return stdout, stderr


def list_rank_pids(job):
    return sorted(map(int, Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split()))


@pytest.mark.parametrize("storage", [[], ["--compress", "gzip", "--chunks", "32x100"]])
@pytest.mark.parametrize(("ranks", "rows"), [(1, 211), (2, 211), (3, 211), (5, 211), (5, 3)])
def test_same_bits_as_one_process(ranks, rows, storage):
    save_array("in.h5", np.random.default_rng(ranks).random((rows, 1307), np.float32))
    steps = ["--median", 3, "--gaussian", 4, "--edge", "wrap"]
    run_halotile("filter", "in.h5", "alone.h5", *steps)
    stdout, stderr = run_ranks(ranks, "filter", "in.h5", "out.h5", *steps, *storage, "--json")
    assert load_array("out.h5").tobytes() == load_array("alone.h5").tobytes()
    report = json.loads(stdout)
    assert (report["ranks"], report["cells"]) == (ranks, rows * 1307)
    assert stderr.count("Wrote") == 1
    assert sorted(os.listdir()) == ["alone.h5", "in.h5", "out.h5"]


def test_generate_and_sum_of_stacks():
    run_halotile("generate", "random", "a.h5", "--shape", "7x40x50")
    run_ranks(3, "generate", "random", "b.h5", "--shape", "7x40x50")
    run_ranks(3, "sum", "a.h5", "b.h5", "out.h5")
    assert np.array_equal(load_array("out.h5"), 2 * load_array("a.h5"))


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["filter", "in.h5"], 2, "too few"),
        (["filter", "in.h5", "out.h5", "--gaussian", "-1"], 2, "--gaussian"),
        (["preview", "in.h5", "out.png"], 2, "plain halotile"),
        (["filter", "gone.h5", "out.h5", "--box", 3], 1, "gone.h5"),
    ],
)
def test_ranks_print_one_error_line(arguments, status, message):
    (line,) = run_ranks(3, *arguments, status=status)[1].splitlines()
    assert message in line


def test_ranks_divide_the_cores():
    save_array("in.h5", np.zeros((4000, 4000), "u1"))
    plan = ["filter", "in.h5", "out.h5", "--gaussian", 9, "--dry-run", "--json"]
    single_process_threads = json.loads(run_halotile(*plan).stdout)["plan"]["threads"]
    unbound = {**os.environ, "OMPI_MCA_hwloc_base_binding_policy": "none"}
    assert json.loads(run_ranks(2, *plan, env=unbound)[0])["plan"]["threads"] == max(
        1, single_process_threads // 2
    )


def test_one_rank_failing_stops_the_others():
    """The last rank reads a corrupt chunk immediately, while the others have minutes of work."""
    save_array("in.h5", np.ones((3 * slow_disk.ROWS, 64), "f4"), chunks=(1, 64), compression="gzip")
    with h5py.File("in.h5", "r+") as file:
        file["data"].id.write_direct_chunk((2 * slow_disk.ROWS + 5, 0), b"not gzip at all")
    (line,) = run_ranks(3, *LONG_FILTER, "-q", status=1, env=slow_disk.slow_down())[1].splitlines()
    assert "in.h5" in line
    assert not Path("out.h5").exists()


@pytest.mark.parametrize("storage", [[], ["--compress", "gzip", "--chunks", "2x64"]])
@pytest.mark.parametrize(("number", "ranks_after"), [(signal.SIGUSR1, 2), (signal.SIGKILL, 5)])
def test_signalled_run_resumes_with_another_rank_count(number, ranks_after, storage):
    expected = slow_disk.save_long_job_input()
    with start_ranks(3, *LONG_FILTER, *storage, "-q", env=slow_disk.slow_down()) as job:
        slow_disk.wait_for_bands(3)
        os.kill(list_rank_pids(job)[1], number)
        stderr = job.communicate(timeout=60)[1]
    if number == signal.SIGUSR1:
        assert (job.returncode, len(stderr.splitlines())) == (75, 1)
    assert job.returncode != 0
    assert not Path("out.h5").exists()
    report = json.loads(run_ranks(ranks_after, *LONG_FILTER, *storage, "--json")[0])
    assert report["cells_resumed"] > 0
    assert np.array_equal(load_array("out.h5"), expected)


def test_stop_does_not_wait_for_a_hung_rank():
    """The rank hangs late enough for the others to have saved work."""
    expected = slow_disk.save_long_job_input()
    arguments = [*map(str, LONG_FILTER), "-q", "--band-rows", "4"]
    hang_variables = [
        f"{name}={value}" for name, value in make_fault_env("hang", 300, "pwrite").items()
    ]
    ranks = [
        HALOTILE_MPI,
        *arguments,
        ":",
        "-n",
        "1",
        "env",
        *hang_variables,
        HALOTILE_MPI,
        *arguments,
    ]
    process = subprocess.run(
        ["mpirun", "-n", "2", *ranks],
        capture_output=True,
        text=True,
        env={**MPI_ENVIRONMENT, **os.environ},
        timeout=60,
    )
    assert (process.returncode, process.stderr.count("same command")) == (75, 1)
    run_ranks(2, *LONG_FILTER)
    assert np.array_equal(load_array("out.h5"), expected)


def test_a_waiting_rank_sleeps():
    """Of two ranks, only one has the single chunk row to write."""
    save_array("in.h5", np.ones((4, 8000), "f4"))
    arguments = [*LONG_FILTER, "--compress", "lz4", "--chunks", "4x4"]
    with start_ranks(2, *arguments, env=slow_disk.slow_down()) as job:
        slow_disk.wait_until(lambda: list(Path().glob("*/journal.*")), "the run to begin")

        def are_ranks_sleeping():
            states = [
                Path(f"/proc/{pid}/stat").read_text().split()[2] for pid in list_rank_pids(job)
            ]
            return states == ["S", "S"]

        slow_disk.wait_until(are_ranks_sleeping, "both ranks to sleep", timeout_seconds=30)
        slow_disk.speed_up()
        assert job.wait(timeout=60) == 0
