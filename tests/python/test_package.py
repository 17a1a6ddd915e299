"""The Python package's commands on files."""

import _thread
import os
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import halotile
import numpy as np
import pytest
from harness import BUILD, filter_values, load_array, run_halotile, save_array

IMAGE = np.random.default_rng(0).random((90, 70), np.float32)


@pytest.fixture
def source():
    return save_array("source.h5", IMAGE)


@pytest.fixture
def slow_job():
    """Many bands, and about a second on one thread."""
    save_array("slow.h5", np.random.default_rng(0).random((2000, 2000), np.float32))
    steps = "--gaussian 0,1000"
    options = {"threads": 1, "devices": "cpu", "band_rows": 40}
    return lambda **more: halotile.filter_file("slow.h5", "out.h5", steps, **options, **more)


def run_python(script):
    """Runs a script in a new interpreter, where imports and forks cannot upset this one."""
    environment = {**os.environ, "PYTHONPATH": str(BUILD / "python"), "OMP_NUM_THREADS": "3"}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True, timeout=120)


def test_version_matches_command():
    assert halotile.__version__ in run_halotile("--version").stdout.split()


@pytest.mark.parametrize(
    "steps",
    [
        "--median 3 --taps-x 1,-2.5 --correlate --gaussian=2,0.5",
        ["--median 3", "--taps-x", "1,-2.5", "--correlate", "--gaussian", "2,0.5"],
        [("median", 3), ("taps_x", [1, -2.5]), ("correlate", True), ("gaussian", (2, 0.5))],
        {
            "median": np.int64(3),
            "taps-x": np.array([1, -2.5]),
            "correlate": True,
            "gaussian": "2,.5",
        },
    ],
    ids=["text", "words", "pairs", "dict"],
)
def test_steps_match_command_bitwise(source, steps):
    report = halotile.filter_file(Path(source), "py.h5", steps, edge=("wrap", "zero"), no_sync=True)
    words = ["--median", 3, "--taps-x", "1,-2.5", "--gaussian", "2,0.5", "--correlate"]
    np.testing.assert_array_equal(
        load_array("py.h5"), filter_values(IMAGE, *words, "--edge", "wrap,zero")
    )
    assert report["cells"] == IMAGE.size


def test_options_as_python_values(source):
    steps = [("mask", np.full((1, 1), 200))]
    options = {"dtype": np.uint8, "compress": ("gzip", 1), "chunks": (16, 32), "force": np.False_}
    halotile.filter_file(source, "out.h5", steps, threads=None, **options)
    np.testing.assert_array_equal(
        load_array("out.h5"), np.rint(IMAGE * 200).astype("u1"), strict=True
    )
    (dataset,) = halotile.info("out.h5")["datasets"]
    assert dataset["chunks"] == [16, 32]


def test_sum_and_verify(source):
    halotile.sum_files([source, Path(source)], "sum.h5", weights=[4, -2])
    np.testing.assert_array_equal(load_array("sum.h5"), 2 * IMAGE)
    assert halotile.verify("sum.h5", verify="all")["verified"]["cells"] >= IMAGE.size


def test_generate_and_preview():
    halotile.generate("julia", "py.h5", (30, 40), c=-0.4 + 0.6j)
    run_halotile("generate", "julia", "command.h5", "--shape", "30x40", "--c", "-0.4,0.6")
    np.testing.assert_array_equal(load_array("py.h5"), load_array("command.h5"))
    halotile.preview("py.h5", "py.png")
    assert Path("py.png").read_bytes().startswith(b"\x89PNG")


def test_shards_and_join(source):
    for index in range(3):
        halotile.filter_file(source, "joined.h5", "--box 5", shard=(index, 3))
    halotile.join("joined.h5")
    np.testing.assert_array_equal(load_array("joined.h5"), filter_values(IMAGE, "--box", 5))


def test_exceptions_have_command_message(source):
    with pytest.raises(halotile.Error) as failure:
        halotile.filter_file("absent.h5", "out.h5", "--box 3")
    assert (
        str(failure.value)
        in run_halotile("filter", "absent.h5", "out.h5", "--box", 3, status=1).stderr
    )
    assert "absent.h5" in str(failure.value)
    assert type(pickle.loads(pickle.dumps(failure.value))) is halotile.Error


def test_a_damaged_output_fails_verification(source):
    h5py = pytest.importorskip("h5py")
    halotile.filter_file(source, "out.h5", "--box 3")
    with h5py.File("out.h5", "r+") as file:
        file["data"][40, 40] = 9
    with pytest.raises(halotile.VerificationError):
        halotile.verify("out.h5", verify="all")


@pytest.mark.parametrize(
    ("error", "steps", "options"),
    [
        (halotile.UsageError, "--gaussian -1", {}),
        (halotile.UsageError, "--gaussian", {}),
        (halotile.UsageError, "gaussian 2", {}),
        (halotile.UsageError, "", {}),
        (halotile.UsageError, "--box 3", {"colour": "red"}),
        (halotile.UsageError, "--box 3", {"verify": False}),
        (halotile.UsageError, "--box 3", {"force": "no"}),
        (halotile.UsageError, "--box 3", {"edge": "wrap\0"}),
        (halotile.UsageError, [("mask", np.ones((3, 3, 3)))], {}),
        (halotile.UsageError, [("taps", np.ones((3, 3)))], {}),
        (halotile.UsageError, [("mask", np.ones((0, 3)))], {}),
        (TypeError, [("gaussian", None)], {}),
        (TypeError, [("gaussian", 1, 2)], {}),
        (TypeError, None, {}),
    ],
)
def test_wrong_arguments_raise_and_write_nothing(source, error, steps, options):
    with pytest.raises(error):
        halotile.filter_file(source, "out.h5", steps, **options)
    assert os.listdir() == [source]


@pytest.mark.parametrize("name", [None, 3, "out.h5\0.txt"])
def test_wrong_names_raise(source, name):
    with pytest.raises((TypeError, ValueError)):
        halotile.filter_file(source, name, "--box 3")
    assert os.listdir() == [source]


def test_progress_runs_in_the_calling_thread_while_the_job_does(slow_job):
    calls = []
    slow_job(progress=lambda done, total: calls.append((done, total, threading.current_thread())))
    done, totals, threads = zip(*calls, strict=True)
    assert list(done) == sorted(set(done))
    assert done[0] < done[-1] == 2000**2
    assert set(totals) == {2000**2}
    assert set(threads) == {threading.current_thread()}


def test_progress_bar_goes_through_sys_stdout(source, capsys):
    halotile.filter_file(source, "quiet.h5", "--box 3")
    assert capsys.readouterr() == ("", "")
    halotile.filter_file(source, "out.h5", "--box 3", progress=True)
    assert "100%" in capsys.readouterr().out.split("\r")[-1]


def test_ctrl_c_stops_the_run_and_the_same_call_finishes_it(slow_job, request):
    # A job that a shell starts in the background ignores SIGINT.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    threads = threading.active_count()
    with pytest.raises(KeyboardInterrupt):
        slow_job(progress=lambda done, total: _thread.interrupt_main())
    assert threading.active_count() == threads
    assert not Path("out.h5").exists()
    slow_job()
    halotile.verify("out.h5")


def test_an_exception_from_progress_stops_the_run(slow_job):
    with pytest.raises(ZeroDivisionError):
        slow_job(progress=lambda done, total: 1 / 0)
    assert not Path("out.h5").exists()


def test_threads_filter_files_at_once():
    save_array("gzip.h5", IMAGE, compression="gzip", chunks=(20, 20))

    def work(size):
        halotile.filter_file("gzip.h5", f"{size}.h5", {"box": size}, compress="gzip", no_sync=True)
        return load_array(f"{size}.h5")

    with ThreadPoolExecutor(4) as pool:
        for size, result in enumerate(pool.map(work, range(1, 9)), 1):
            np.testing.assert_array_equal(result, filter_values(IMAGE, "--box", size))


@pytest.mark.parametrize("imports", ["halotile, h5py, netCDF4", "netCDF4, h5py, halotile"])
def test_beside_other_copies_of_hdf5(imports):
    pytest.importorskip("netCDF4")
    run_python(f"""
import {imports}
with netCDF4.Dataset("in.nc", "w") as file:
    file.createDimension("x", 3)
    file.createVariable("v", "f4", ("x",), zlib=True)[:] = [1, 2, 4]
with h5py.File("in.nc") as held_open:
    halotile.filter_file("in.nc", "out.nc", "--taps 1,1,1")
    assert held_open["v"][:].tolist() == [1, 2, 4]
assert netCDF4.Dataset("out.nc")["v"][:].tolist() == [4, 7, 10]
""")


def test_a_forked_child_can_filter(source):
    run_python("""
import multiprocessing, numpy, halotile, halotile.ndimage

def work(name):
    halotile.filter_file("source.h5", name, "--box 3", devices="cpu")
    return halotile.ndimage.maximum_filter(numpy.eye(2000, dtype="f4"), 3).sum()

expected = work("parent.h5")
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert pool.map_async(work, ["a.h5", "b.h5"]).get(60) == [expected] * 2
assert work("again.h5") == expected
""")
    np.testing.assert_array_equal(load_array("a.h5"), load_array("parent.h5"))


def test_file_commands_start_without_numpy(source):
    run_python("""
import sys, halotile
halotile.filter_file("source.h5", "out.h5", {"gaussian": 2})
assert "numpy" not in sys.modules
""")
