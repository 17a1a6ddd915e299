"""Slows a run's writes, so that a test can interrupt it on a machine of any speed."""

import functools
import os
import subprocess
import time
from pathlib import Path

import numpy as np
from harness import BUILD, load_array, run_halotile, save_array

# Ten thousand bands take minutes on the slow disk, so only a run that is stopped ends in time.
STEPS = ["--gaussian", "1", "--band-rows", "1", "--threads", "1", "--devices", "cpu"]
ROWS = 10000
MIN_JOURNAL_BYTES = 600  # a header and several records


def wait_until(condition, description, timeout_seconds=120):
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {description}"
        time.sleep(0.05)
    return result


@functools.cache
def build_shim():
    library = BUILD / "slow_disk.so"
    source = Path(__file__).with_suffix(".c")
    temporary = library.with_suffix(f".{os.getpid()}")  # other test processes may be using it
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", temporary], check=True)
    return temporary.replace(library)


def slow_down():
    """Returns the environment of a run whose writes are slow until speed_up is called."""
    Path("slow").touch()
    asan = "verify_asan_link_order=0:detect_leaks=0"
    return {**os.environ, "LD_PRELOAD": str(build_shim()), "ASAN_OPTIONS": asan}


def speed_up():
    Path("slow").unlink()


def save_long_job_input(source="in.h5"):
    """Saves the input, and returns the expected result of STEPS."""
    save_array(source, np.random.default_rng(0).random((ROWS, 64), np.float32))
    run_halotile("filter", "--gaussian", 1, "--no-sync", "--", source, "expected.h5")
    return load_array("expected.h5")


def wait_for_bands(writer_count=1):
    """A band's record follows those of its chunks, so one record does not show a finished band."""

    def count_journals():
        return sum(path.stat().st_size > MIN_JOURNAL_BYTES for path in Path().glob("*/journal.*"))

    wait_until(lambda: count_journals() >= writer_count, "the first bands")
