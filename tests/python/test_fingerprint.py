"""Inputs that are replaced or edited while their size and mtime stay the same."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest
from faults import kill_at_call, pause_at_call
from harness import load_array, run_halotile, run_refused, save_array

SHAPES = {"hashed": (200, 500), "sampled": (2200, 500)}  # the limit is 4 MiB
PLAN = ("--band-rows", 32, "--threads", 1, "--devices", "cpu", "--no-sync", "--verify", 0)
COPY = ("filter", "in.h5", "out.h5", "--max", 1, *PLAN)


@pytest.fixture(params=SHAPES)
def size(request):
    os.mkdir("data")
    os.chdir("data")
    save_array("in.h5", np.random.default_rng(0).random(SHAPES[request.param], np.float32))
    return request.param


def edit_input(method, path="in.h5"):
    """Changes one element of the first band, which no sample covers, and restores the mtime."""
    before = os.stat(path)
    edited = shutil.copy(path, "new.h5") if method == "rename" else path
    with h5py.File(path) as file:
        offset = file["data"].id.get_offset()
    with open(edited, "r+b") as file:
        file.seek(offset + 4 * 1234)
        file.write(np.float32(7).tobytes())
    os.replace(edited, path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def copy_directory():
    shutil.copytree(".", "../copy")
    os.chdir("../copy")


def kill_midway(*command):
    kill_at_call(*command, at=8, calls="pwrite")


def run_with_report(*command):
    return json.loads(run_halotile(*command, "--json").stdout)


with_each_edit = pytest.mark.parametrize("method", ["in_place", "rename"])


@with_each_edit
def test_edited_input_restarts_run(size, method):
    kill_midway(*COPY)
    edit_input(method)
    reason = run_with_report(*COPY)["restart_reason"]
    assert ("input has changed" if size == "hashed" else "input may have changed") in reason
    assert np.array_equal(load_array("out.h5"), load_array("in.h5"))


def test_edited_virtual_source_restarts_run(size):
    os.rename("in.h5", "source.h5")
    layout = h5py.VirtualLayout(SHAPES[size], np.float32)
    layout[...] = h5py.VirtualSource("source.h5", "data", SHAPES[size])
    with h5py.File("in.h5", "w") as file:
        file.create_virtual_dataset("data", layout)
    kill_midway(*COPY)
    edit_input("in_place", "source.h5")
    assert run_with_report(*COPY)["cells_resumed"] == 0
    assert np.array_equal(load_array("out.h5"), load_array("source.h5"))


@with_each_edit
def test_edited_input_is_not_mixed_into_shards(size, method):
    run_halotile(*COPY, "--shard", "0/2")
    edit_input(method)
    assert "--force" in run_refused(*COPY, "--shard", "0/2", status=1)
    run_halotile(*COPY, "--shard", "1/2")
    assert "from another input" in run_refused("join", "out.h5", status=1)


@with_each_edit
def test_edited_input_fails_verification(size, method):
    run_halotile(*COPY)
    edit_input(method)
    assert "in.h5" in run_refused("verify", "out.h5", status=1)
    run_halotile("verify", "out.h5", "--verify", "all", status=1 if size == "hashed" else 3)


@with_each_edit
def test_input_edited_during_run_is_rejected(size, method):
    with pause_at_call(*COPY, at=8, calls="pwrite") as paused:
        edit_input(method)
        (line,) = paused.finish(status=1)
    assert "in.h5 changed" in line
    assert os.listdir() == ["in.h5"]


def test_sample_detects_other_content_in_copied_directory(size):
    run_halotile(*COPY, "--shard", "0/2")
    run_halotile(*COPY[:2], "whole.h5", *COPY[3:])
    before = os.stat("in.h5")
    copy_directory()
    save_array("in.h5", load_array("in.h5") + 1)
    os.utime("in.h5", ns=(before.st_atime_ns, before.st_mtime_ns))
    shutil.rmtree("../data")
    run_halotile(*COPY, "--shard", "1/2")
    assert "is from another input" in run_refused("join", "out.h5", "--verify", 0, status=1)
    assert "has changed" in run_refused("verify", "whole.h5", status=1)


def test_renamed_directory_resumes_joins_and_verifies(size):
    run_halotile(*COPY, "--shard", "0/2")
    kill_midway(*COPY, "--shard", "1/2")
    os.rename("../data", "../renamed")
    assert run_with_report(*COPY, "--shard", "1/2")["cells_resumed"] > 0
    run_halotile("join", "out.h5")
    run_halotile("verify", "out.h5")


def test_copied_directory_verifies_and_joins(size):
    """Only a digest of every byte proves that the shards read equal copies."""
    run_halotile(*COPY, "--shard", "0/2")
    copy_directory()
    shutil.rmtree("../data")
    run_halotile(*COPY, "--shard", "1/2")
    if size == "sampled":
        assert "--verify 0" in run_refused("join", "out.h5", status=1)
    run_halotile("join", "out.h5", *(("--verify", 0) if size == "sampled" else ()))
    assert sorted(os.listdir()) == ["in.h5", "out.h5"]
    os.chdir("..")
    shutil.copytree("copy", "second")
    shutil.rmtree("copy")
    run_halotile("verify", "second/out.h5")


@pytest.mark.parametrize("size", ["hashed"], indirect=True)
def test_mode_change_of_fully_hashed_input_is_ignored(size):
    kill_midway(*COPY)
    os.chmod("in.h5", 0o600)
    with pause_at_call(*COPY, at=4, calls="pwrite") as paused:
        assert len(list(Path("out.h5.halotile-work").glob("journal.*"))) == 2  # it has resumed
        os.link("in.h5", "link.h5")
        paused.finish()
    run_halotile("verify", "out.h5")


def test_mode_or_link_change_does_not_fail_run(size):
    with pause_at_call(*COPY, at=8, calls="pwrite") as paused:
        os.chmod("in.h5", 0o400)
        os.link("in.h5", "link.h5")
        paused.finish()
    assert np.array_equal(load_array("out.h5"), load_array("in.h5"))


@pytest.mark.parametrize("size", ["sampled"], indirect=True)
def test_new_ctime_makes_default_verification_exhaustive(size):
    run_halotile(*COPY)
    os.chmod("in.h5", 0o400)
    assert run_with_report("verify", "out.h5")["verified"]["cells"] == load_array("in.h5").size
    assert run_with_report("verify", "out.h5", "--verify", 2)["verified"]["regions"] == 2


def test_output_verifies_after_tar_truncates_mtimes(size):
    os.utime("in.h5", ns=(0, 1_700_000_000_123_456_789))
    run_halotile(*COPY)
    os.chdir("..")
    subprocess.run(["tar", "--format=gnu", "-cf", "data.tar", "data"], check=True)
    shutil.rmtree("data")
    subprocess.run(["tar", "-xf", "data.tar"], check=True)
    assert os.stat("data/in.h5").st_mtime_ns % 10**9 == 0
    run_halotile("verify", "data/out.h5")
    os.utime("data/in.h5", (0, 1_700_000_001))
    assert "has changed" in run_refused("verify", "data/out.h5", status=1)
