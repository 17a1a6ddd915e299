"""Shards, and joining them."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from faults import kill_at_call, list_directory, pause_at_call, record_calls
from harness import HALOTILE, load_array, run_halotile, run_refused, save_array

DATA = np.random.default_rng(1).random((90, 70), np.float32)
GZIP = ("--compress", "gzip", "--chunks", "16x32")


@pytest.fixture(autouse=True)
def save_input(enter_temporary_directory):
    save_array("in.h5", DATA)


def make_command(*options, out="out.h5", sigma=2):
    return ("filter", "in.h5", out, "--gaussian", sigma, "--no-sync", *options)


def make_shards(count, *options, excluded=(), out="out.h5"):
    for index in set(range(count)) - set(excluded):
        run_halotile(*make_command(*options, "--shard", f"{index}/{count}", out=out))


def filter_unsharded():
    run_halotile(*make_command("--force", out="whole.h5"))
    return load_array("whole.h5")


@pytest.mark.parametrize("storage", [(), GZIP])
@pytest.mark.parametrize(("shape", "count"), [((90, 70), 4), ((2, 3), 5), ((6, 9, 9), 3), (999, 2)])
def test_joined_shards_equal_one_run(shape, count, storage):
    save_array("in.h5", np.random.default_rng(2).random(shape))
    make_shards(count, *storage)
    run_halotile("join", "out.h5")
    assert list_directory() == ["in.h5", "out.h5"]
    assert np.array_equal(load_array("out.h5"), filter_unsharded())
    run_halotile("verify", "out.h5")


def test_chunks_are_copied_without_recoding():
    make_shards(2, *GZIP)
    with h5py.File("out.h5.shard-0-of-2") as file:
        chunk = file["halotile_shard/cells"].id.read_direct_chunk((16, 32))
    run_halotile("join", "out.h5")
    with h5py.File("out.h5") as file:
        assert file["data"].id.read_direct_chunk((16, 32)) == chunk


def test_virtual_join_keeps_shards_and_survives_move():
    os.mkdir("here")
    make_shards(3, *GZIP, out="here/100%b.h5")
    run_halotile("join", "here/100%b.h5", "--virtual")
    os.rename("here", "there")
    assert len(os.listdir("there")) == 4
    assert np.array_equal(load_array("there/100%b.h5"), filter_unsharded())
    os.remove("there/100%b.h5.shard-0-of-3")
    assert np.isnan(load_array("there/100%b.h5")[0]).all()


def test_missing_and_unfinished_shards_are_named():
    assert "no shards" in run_refused("join", "out.h5", status=1)
    make_shards(5, excluded=(1, 3, 4))
    kill_at_call(*make_command("--shard", "3/5"), at=1, calls="rename")
    line = run_refused("join", "out.h5", status=1)
    assert "shards 1, 4 of 5 are missing" in line
    assert "shard 3 of 5 is unfinished" in line


@pytest.mark.parametrize("different_index", [0, 2])
@pytest.mark.parametrize("cause", ["another input", "another recipe", "compression"])
def test_shard_of_other_job_is_named(different_index, cause):
    make_shards(3, excluded=[different_index])
    if cause == "another input":
        save_array("in.h5", DATA + 1)
    storage = GZIP if cause == "compression" else ()
    run_halotile(
        *make_command(
            *storage, "--shard", f"{different_index}/3", sigma=3 if cause == "another recipe" else 2
        )
    )
    line = run_refused("join", "out.h5", status=1)
    assert f"shard {different_index} of 3 is" in line
    assert cause in line


def test_renamed_shard_is_rejected():
    make_shards(2, excluded=[1])
    shutil.copy("out.h5.shard-0-of-2", "out.h5.shard-1-of-2")
    assert "shard 1 of 2 is renamed" in run_refused("join", "out.h5", status=1)


def test_shards_of_two_counts_are_rejected():
    make_shards(1)
    make_shards(2)
    assert "remove one set" in run_refused("join", "out.h5", status=1)


@pytest.mark.parametrize("storage", [(), GZIP])
@pytest.mark.parametrize("join_options", [(), ("--virtual",)])
def test_damaged_shard_is_named_and_can_be_rerun(storage, join_options):
    make_shards(2, *storage)
    with open("out.h5.shard-1-of-2", "r+b") as file:
        file.seek(5000)
        file.write(b"damage")
    assert "out.h5.shard-1-of-2" in run_refused("join", "out.h5", *join_options, status=1)
    run_halotile(*make_command(*storage, "--shard", "1/2", "--force"))
    run_halotile("join", "out.h5")
    assert np.array_equal(load_array("out.h5"), filter_unsharded())


def test_shard_replaced_during_join_is_rejected():
    make_shards(2)
    with pause_at_call("join", "out.h5", at=1, calls="fallocate") as join:
        run_halotile(*make_command("--shard", "1/2", "--force", sigma=3))
        (line,) = join.finish(status=1)
    assert "out.h5.shard-1-of-2 changed" in line


@pytest.mark.parametrize("storage", [(), GZIP])
def test_stopped_join_keeps_copied_shards(storage):
    make_shards(6, *storage)
    with pause_at_call("join", "out.h5", "--threads", 1, at=9, calls="pwrite") as join:
        join.process.terminate()
        join.finish(status=75)
    with open("out.h5.shard-0-of-6", "r+b") as file:  # so that copying it again would fail
        file.seek(4200)
        file.write(b"damage")
    run_halotile("join", "out.h5")
    assert list_directory() == ["in.h5", "out.h5"]
    assert np.array_equal(load_array("out.h5"), filter_unsharded())


@pytest.mark.parametrize(
    "next_command", [("join", "out.h5"), make_command()], ids=["join", "filter"]
)
def test_two_kills_are_not_mistaken_for_finished_join(next_command):
    make_shards(2)
    kill_at_call("join", "out.h5", at=1, calls="rename")
    kill_at_call(*next_command, at=1, calls="fallocate")
    run_halotile("join", "out.h5")
    assert np.array_equal(load_array("out.h5"), filter_unsharded())


def test_only_virtual_join_skips_checksums():
    make_shards(2)
    with open("out.h5.shard-1-of-2", "r+b") as file:
        file.seek(5000)
        file.write(b"damage")
    assert "damaged" in run_refused("join", "out.h5", "--verify", 0, status=1)
    run_halotile("join", "out.h5", "--virtual", "--verify", 0)


def test_name_with_excessive_shard_count_is_ignored():
    Path("out.h5.shard-0-of-2000000000").touch()
    assert "no shards" in run_refused("join", "out.h5", status=1)


def test_virtual_join_flushes_shards_before_rename():
    make_shards(2)
    calls = record_calls("join", "out.h5", "--virtual", calls="fsync rename")
    assert calls == ["fsync"] * 3 + ["rename", "fsync"]


def test_finished_shard_is_not_recomputed():
    make_shards(2)
    assert record_calls(*make_command("--shard", "1/2")) == []
    assert "--force" in run_refused(*make_command("--shard", "1/2", sigma=3), status=1)


def test_join_obeys_overwrite_rules():
    assert "is an input" in run_refused(*make_command("--shard", "0/1", out="in.h5"), status=2)
    make_shards(2)
    with h5py.File("out.h5", "w") as file:
        file["other"] = [1]
    assert "--force" in run_refused("join", "out.h5", status=1)
    assert "/other" in run_refused("join", "out.h5", "--force", status=1)
    save_array("out.h5", DATA)
    run_halotile("join", "out.h5", "--force")
    assert np.array_equal(load_array("out.h5"), filter_unsharded())


def test_joined_sum_replaces_only_file_with_recipe():
    shutil.copy("in.h5", "b.h5")
    shutil.copy("in.h5", "c.h5")
    run_halotile("sum", "in.h5", "b.h5", "c.h5", "--shard", "0/1")
    assert "recipe" in run_refused("join", "c.h5", "--force", status=1)
    assert Path("c.h5").read_bytes() == Path("in.h5").read_bytes()


@pytest.mark.parametrize("sync", [(), ("--no-sync",)])
def test_shards_are_removed_after_output_is_durable(sync):
    make_shards(2)
    calls = record_calls("join", "out.h5", *sync, calls="fsync rename unlink")
    assert calls[:4] == ["fsync", "rename", "fsync", "unlink"]


@pytest.mark.parametrize("join_options", [(), ("--virtual", "--verify", 0)])
def test_join_reports_statistics_of_whole_output(join_options):
    data = np.where(DATA < 0.1, np.nan, DATA)
    save_array("in.h5", data)
    make_shards(3)
    finished = json.loads(run_halotile(*make_command("--shard", "0/3", "--json")).stdout)
    assert finished["missing_in"] == np.isnan(data[:30]).sum()
    report = json.loads(run_halotile("join", "out.h5", *join_options, "--json").stdout)
    result = load_array("out.h5")
    assert report["missing_in"] == report["missing_out"] == np.isnan(data).sum()
    assert report["range"] == [np.nanmin(result), np.nanmax(result)]


def test_shards_hold_no_absolute_path():
    make_shards(2, out=Path("out.h5").resolve())
    run_halotile("join", Path("out.h5").resolve(), "--virtual")
    directory = os.fsencode(Path.cwd().resolve())
    assert not any(directory in path.read_bytes() for path in Path().iterdir())


@pytest.mark.parametrize("change", ["recipe", "input", "chunks", "dataset"])
@pytest.mark.parametrize("state", ["intact", "shard_removed", "output_renamed", "output_open"])
def test_other_job_cannot_alter_virtual_output(change, state):
    make_shards(2, out="100%.h5")
    run_halotile("join", "100%.h5", "--virtual")
    if change == "input":
        save_array("in.h5", DATA + 1)
    command = make_command(
        *(GZIP if change == "chunks" else ()),
        *("--shard", "1/2", "--force"),
        out="100%.h5:/other" if change == "dataset" else "100%.h5",
        sigma=3 if change == "recipe" else 2,
    )
    output = "final.h5" if state == "output_renamed" else "100%.h5"
    os.rename("100%.h5", output)
    if state == "shard_removed":
        os.remove("100%.h5.shard-1-of-2")
    expected = load_array(output).tobytes()
    with h5py.File(output, "r+" if state == "output_open" else "r"):
        line = run_refused(*command, status=1)
    assert "virtual output" in line
    assert output in line
    assert load_array(output).tobytes() == expected
    os.remove(output)
    if change != "dataset":  # a file with another dataset is never replaced
        run_halotile(*command)


def test_virtual_output_that_appears_during_shard_run_is_not_altered():
    make_shards(2)
    command = make_command("--shard", "0/2", "--force", sigma=3)
    with pause_at_call(*command, at=1, calls="fallocate") as shard:
        run_halotile("join", "out.h5", "--virtual")
        (line,) = shard.finish(status=1)
    assert "virtual output" in line
    assert np.array_equal(load_array("out.h5"), filter_unsharded())


@pytest.mark.parametrize("is_removed", [False, True])
def test_same_job_repairs_shard_of_virtual_output(is_removed):
    make_shards(2)
    run_halotile("join", "out.h5", "--virtual")
    with open("out.h5.shard-1-of-2", "r+b") as file:
        file.seek(5000)
        file.write(b"damage")
    if is_removed:
        os.remove("out.h5.shard-1-of-2")
    run_halotile(*make_command("--shard", "1/2", "--force"))
    assert np.array_equal(load_array("out.h5"), filter_unsharded())


@pytest.mark.parametrize("join_options", [(), ("--virtual",)])
def test_join_of_large_chunks_obeys_memory_limit(join_options):
    """One chunk is 64 MiB, which is also the documented allowance on top of --memory."""
    generate = "generate random out.h5 --shape 4096x8192 --chunks 2048x8192 --no-sync --verify 0"
    for shard in "0/2", "1/2":
        run_halotile(*generate.split(), "--devices", "cpu", "--shard", shard)
    # ru_maxrss starts from the parent's RSS at the fork, so the parent is a bare interpreter.
    launcher = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    join = [HALOTILE, "join", "out.h5", *join_options, "--memory", "8M", "--threads", "16"]
    peak_kib = int(subprocess.check_output([sys.executable, "-S", "-c", launcher, *join]))
    assert peak_kib <= (8 + 64) << 10
    run_halotile("verify", "out.h5")
    for path in Path().iterdir():
        path.unlink()


def test_join_keeps_shards_of_renamed_virtual_output():
    make_shards(2)
    run_halotile("join", "out.h5", "--virtual")
    os.rename("out.h5", "final.h5")
    assert "virtual output final.h5" in run_refused("join", "out.h5", status=1)
    run_halotile("verify", "final.h5")


def test_virtual_output_is_not_written_through_link_to_other_directory():
    os.mkdir("other")
    run_halotile(*make_command(out="other/out.h5"))
    os.symlink("other/out.h5", "out.h5")
    make_shards(2)
    assert "another directory" in run_refused("join", "out.h5", "--virtual", "--force", status=1)
    run_halotile("join", "out.h5", "--force")


def test_join_checks_dataset_path():
    make_shards(2, out="out.h5:/a/b", excluded=[1])
    make_shards(2, out="out.h5://a/./b/", excluded=[0])
    for dataset in "/data", "/a", "/a/bc", "/a/b/c":
        assert f"not {dataset};" in run_refused("join", f"out.h5:{dataset}", status=2)
    run_halotile("join", "out.h5:/a//b")


def test_join_report_cannot_have_name_of_output():
    make_shards(2)
    assert "two outputs" in run_refused("join", "out.h5", "--report", "./out.h5", status=1)
