"""The library inside a program that forks or runs under resource limits."""

import os
import subprocess
import sys
import textwrap

import h5py
import numpy as np
import pytest
from harness import BUILD, filter_values, load_array, save_array


def run_python(script, **variables):
    process = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(script)],
        env=os.environ | {"PYTHONPATH": str(BUILD / "python")} | variables,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert process.returncode == 0, process.stderr
    return process.stdout.split()


def test_child_forked_during_libhdf5_call_can_use_the_library():
    with h5py.File("many.h5", "w") as file:
        for index in range(300):
            file[f"dataset{index}"] = np.zeros((2, 2))
    save_array("in.h5", np.ones((64, 64)))
    child_statuses = run_python("""
        import os, signal, threading, time
        import halotile

        def describe_until_stopped():
            while not stop.is_set():
                halotile.info("many.h5")

        stop = threading.Event()
        thread = threading.Thread(target=describe_until_stopped)
        thread.start()
        for index in range(6):
            time.sleep(0.02)
            if (child := os.fork()) == 0:
                signal.alarm(30)
                halotile.filter_file("in.h5", f"out{index}.h5", "--box 3", devices="cpu")
                os._exit(0)
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
        stop.set()
        thread.join()
    """)
    assert child_statuses == ["0"] * 6


@pytest.mark.parametrize(
    "variables", [{}, {"OMP_STACKSIZE": "64M"}], ids=["default", "large_stacks"]
)
def test_run_uses_fewer_threads_when_it_cannot_create_all(variables):
    """The limit leaves 1 GiB of address space, and 256 stacks need at least 2 GiB."""
    expected = filter_values(np.random.default_rng(0).random((4096, 4096), "f4"), "--box", 3)
    run_python(
        """
        import resource
        import halotile

        with open("/proc/self/statm") as statm:
            limit = int(statm.read().split()[0]) * resource.getpagesize() + (1 << 30)
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
        halotile.filter_file(
            "in.h5", "limited.h5", "--box 3", devices="cpu", threads=256, band_rows=8, no_sync=True
        )
        """,
        MALLOC_ARENA_MAX="1",
        **variables,
    )
    np.testing.assert_array_equal(load_array("limited.h5"), expected)
