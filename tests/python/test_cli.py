"""The command line itself: arguments, what is printed where, and signals."""

import json
import os
import pty
import re
import shutil
import signal
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest
import slow_disk
from harness import HALOTILE, filter_values, load_array, run_halotile, run_refused, save_array

FILTER = ["filter", "in.h5", "out.h5", "--box", "3"]


@pytest.fixture(autouse=True)
def small_input(enter_temporary_directory):
    save_array("in.h5", np.arange(300 * 400, dtype="f4").reshape(300, 400))


def run_shell(line):
    env = {**os.environ, "PATH": f"{HALOTILE.parent}:{os.environ['PATH']}"}
    return subprocess.run(["bash", "-c", line], capture_output=True, text=True, env=env, timeout=60)


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        ([], "name a command"),
        (["blur", "in.h5"], "no command 'blur'"),
        (["filter", "in.h5"], "IN OUT STEP"),
        (["filter", "in.h5", "out.h5"], "at least one step"),
        ([*FILTER, "5"], "'5' is one argument too many"),
        ([*FILTER, "--sigma", "2"], "--sigma"),
        ([*FILTER, "--m", "2"], "--m"),
        ([*FILTER, "-gaussian", "2"], "two dashes"),
        ([*FILTER, "--edge"], "--edge needs a value"),
        ([*FILTER, "--report", "--force"], "--report needs a value"),
        ([*FILTER, "--force=no"], "--force takes no value"),
        ([*FILTER, "--seed", "1"], "generate"),
        (["sum", "in.h5", "out.h5"], "IN IN... OUT"),
        (["generate", "plasma", "out.h5", "--shape", "4x4"], "julia"),
        (["--help=pdf"], "man or bash"),
        (["two\nlines\x1b[2J"], r"two\x0alines\x1b[2J"),
    ],
)
def test_wrong_usage(arguments, expected_text):
    assert expected_text in run_refused(*arguments, status=2)


def test_negative_values_and_the_order_of_steps():
    row = np.array([[0, 0, 4, 0, 0]], "f4")
    assert filter_values(row, "--taps-x", "-1,0,1", "--max", "1,3").tolist() == [[0, 0, 4, 4, 4]]
    assert filter_values(row, "--max", "1,3", "--taps-x=-1,0,1").tolist() == [[-4, -4, 0, 4, 4]]


def test_options_are_position_independent_until_double_dash():
    run_halotile(*FILTER)
    posix = {"POSIXLY_CORRECT": "1"}
    run_halotile("--quiet", "filter", "in.h5", "--box", 3, "--", "--odd.h5", env=posix)
    assert np.array_equal(load_array("--odd.h5"), load_array("out.h5"))


def test_help_and_version():
    assert re.fullmatch(r"halotile \d+\.\d+\.\d+\n", run_halotile("--version").stdout)
    assert run_halotile("-h").stdout == run_halotile("help").stdout == run_halotile("--help").stdout
    preview = run_halotile("preview", "in.h5", "--nonsense", "--help").stdout
    assert preview == run_halotile("help", "preview").stdout
    assert "--colors" in preview
    assert "--gaussian" not in preview


def test_the_man_page_is_clean_roff():
    if not shutil.which("groff"):
        pytest.skip("groff is not installed")
    done = run_shell("halotile --help=man | groff -man -ww -Tascii -P-cbou")
    assert done.stderr == ""
    for option in re.findall(r"^  (--[\w-]+)", run_halotile("filter", "--help").stdout, re.M):
        assert option in done.stdout


@pytest.mark.parametrize(
    ("command_line", "expected_words"),
    [
        ("pre", ["preview"]),
        ("filter in.h5 --ga", ["--gaussian"]),
        ("preview in.h5 --ga", []),
        ("filter --missing s", ["skip", "spread"]),
        ("generate j", ["julia"]),
        ("filter in", []),
    ],
)
def test_completion(command_line, expected_words):
    done = run_shell(
        f"source <(halotile --help=bash); COMP_WORDS=(halotile {command_line}); "
        f'COMP_CWORD={len(command_line.split())}; _halotile halotile "${{COMP_WORDS[-1]}}" '
        '"${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}"'
    )
    assert (done.stdout.split(), done.stderr) == (expected_words, "")


def test_the_summary_goes_to_stderr():
    done = run_halotile(*FILTER, "--dtype", "uint16")
    assert done.stdout == ""
    assert done.stderr.startswith("Wrote out.h5:/data (300x400 uint16) in ")
    assert re.search(r"stream +read \d+%", done.stderr)
    assert re.search(r"verified +samples in \d+ band.*[1-9]\d* region", done.stderr)
    assert re.search(r"clamped +\d+ elements to the range of uint16", done.stderr)
    assert "verified   nothing" in run_halotile(*FILTER, "--force", "--verify", 0).stderr


def test_quiet_and_json():
    done = run_halotile(*FILTER, "--quiet", "--json", "--report", "report.json")
    assert done.stderr == ""
    assert json.loads(done.stdout) == json.loads(Path("report.json").read_text())


def test_a_dry_run_prints_the_plan():
    done = run_halotile(*FILTER, "--dry-run", "--band-rows", 100)
    assert "3 of 1 frame x 100 rows x 400 columns" in done.stdout
    assert done.stderr == ""
    assert os.listdir() == ["in.h5"]


def test_info_lists_datasets_in_columns():
    with h5py.File("in.h5", "w") as file:
        packed = file.create_dataset("température", (20, 30), "i2", chunks=(5, 6), compression=4)
        packed.attrs.update(scale_factor=0.01, _FillValue=np.int16(-9))
        file["words"] = ["a", "b"]
    heading, packed, words = run_halotile("info", "in.h5").stdout.splitlines()
    for title, value in [("shape", "20x30"), ("chunks", "5x6"), ("codecs", "gzip")]:
        assert packed.index(value) == heading.index(title)
    assert packed.split()[-3:] == ["-9", "0.01", "0"]
    assert "string" in words[heading.index("cannot") :]


def test_control_characters_in_names_are_escaped():
    with h5py.File("in.h5", "w") as file:
        file["a\x1b]0;title\x07\x9b2J\u202e\n"] = np.zeros((3, 3))
    outputs = [
        run_halotile("info", "in.h5").stdout,
        run_halotile("info", "in.h5", "--json").stdout,
        run_halotile(*FILTER, "--dry-run").stdout,
        run_halotile(*FILTER).stderr,
        run_halotile("filter", "in.h5:/other", "new.h5", "--box", 3, status=1).stderr,
    ]
    for output in outputs:
        assert "title" in output
        assert output.replace("\n", "").isprintable()


def test_info_describes_the_machine():
    report, text = json.loads(run_halotile("info", "--json").stdout), run_halotile("info").stdout
    assert f"HDF5 {report['hdf5']}" in text
    assert "zstd" in text
    assert re.search(r"radius +4096", text)


def test_a_failed_write_to_stdout_is_a_failure():
    for arguments in ("--version", "info in.h5", "filter in.h5 out.h5 --box 3 --json"):
        done = run_shell(f"halotile {arguments} >/dev/full")
        assert done.returncode == 1
        assert re.fullmatch(r"halotile: cannot write to stdout: .*\n", done.stderr)


def test_closed_standard_streams_do_not_corrupt_output():
    run_halotile(*FILTER)
    assert run_shell("halotile filter in.h5 blind.h5 --box 3 <&- >&- 2>&-").returncode == 0
    assert np.array_equal(load_array("blind.h5"), load_array("out.h5"))


@pytest.mark.parametrize(
    "arguments",
    [
        "filter in.h5 out.h5 --box 3",
        "generate random out.h5 --shape 600x600 --compress lz4",
        "preview in.h5 out.bmp",
        "preview in.h5 out.png --size 9000",
    ],
)
def test_a_file_size_limit_is_an_error(arguments):
    done = run_shell(f"ulimit -f 8; halotile {arguments}")
    assert done.returncode == 1
    assert len(done.stderr.splitlines()) == 1
    assert os.listdir() == ["in.h5"]


LONG_FILTER = ["filter", "in.h5", "out.h5", *slow_disk.STEPS]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1])
def test_signal_stops_run_and_same_command_resumes(number):
    expected = slow_disk.save_long_job_input()
    env = slow_disk.slow_down()
    with subprocess.Popen([HALOTILE, *LONG_FILTER, "-q"], stderr=subprocess.PIPE, env=env) as job:
        try:
            slow_disk.wait_for_bands()
            job.send_signal(number)
            (line,) = job.communicate(timeout=60)[1].splitlines()
        finally:
            job.kill()
    assert job.returncode == 75
    assert b"same command" in line
    assert not Path("out.h5").exists()
    assert "resumed" in run_halotile(*LONG_FILTER).stderr
    assert np.array_equal(load_array("out.h5"), expected)


def test_a_terminal_gets_a_bar_that_is_erased():
    slow_disk.save_long_job_input()
    screen, device = pty.openpty()
    env = {**slow_disk.slow_down(), "TERM": "xterm"}
    with subprocess.Popen([HALOTILE, *LONG_FILTER], stderr=device, env=env) as job:
        os.close(device)
        shown = b""
        while b"left" not in shown:
            shown += os.read(screen, 4096)
        slow_disk.speed_up()
        while b"verified" not in shown:
            shown += os.read(screen, 4096)
    os.close(screen)
    assert job.returncode == 0
    assert re.search(rb"\[\.+\] +0%, [\d.]+\w? elements/s, \d.* left", shown)
    assert b"\r\x1b[KWrote" in shown


def test_a_log_gets_plain_lines():
    slow_disk.save_long_job_input()
    env = slow_disk.slow_down()
    with subprocess.Popen([HALOTILE, *LONG_FILTER], stderr=subprocess.PIPE, env=env) as job:
        line = job.stderr.readline()
        job.kill()
    assert re.fullmatch(rb"After \d+ s: +\d+%, [\d.]+\w? elements/s, [\w ]+ left\n", line)
