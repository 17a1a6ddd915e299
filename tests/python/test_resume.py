"""Runs that are killed, stopped or failed, and what the same command does next.

HALOTILE_KILL_POINTS sets how many kill points each scenario tries."""

import errno
import json
import os
import random
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import h5py
import numpy as np
import pytest
from faults import (
    kill_at_call,
    list_directory,
    make_fault_env,
    pause_at_call,
    record_calls,
    stop_at_call,
)
from harness import BUILD, load_array, run_halotile, save_array

KILL_POINTS = int(os.environ.get("HALOTILE_KILL_POINTS", "4"))
DATA = np.random.default_rng(1).random((600, 500), np.float32)  # large enough to be mapped
OLD_DATA = DATA[:2]
STORAGES = {"plain": (), "compressed": ("--compress", "gzip:1", "--chunks", "32x256")}
WORK = Path("out.h5.halotile-work")

with_each_storage = pytest.mark.parametrize("storage", STORAGES.values(), ids=STORAGES)


def make_command(*options, sigma=1, out="out.h5", band_rows=32, threads=1):
    plan = ("--band-rows", band_rows, "--threads", threads, "--devices", "cpu")
    return ("filter", "in.h5", out, "--gaussian", sigma, *plan, *options)


@pytest.fixture
def expected():
    save_array("in.h5", DATA)
    run_halotile(*make_command("--no-sync"))
    values = load_array("out.h5")
    os.remove("out.h5")
    return values


def run_with_report(*arguments, env=None):
    return json.loads(run_halotile(*arguments, "--json", env=env).stdout)


def assert_finished(expected):
    assert list_directory() == ["in.h5", "out.h5"]
    assert load_array("out.h5").tobytes() == expected.tobytes()


def choose_kill_points(calls, seed):
    """Half are among the last calls, which commit the file."""
    rng = random.Random(seed)
    points = list(range(1, len(calls) + 1))
    late = rng.sample(points[-14:], min(KILL_POINTS // 2, len(points[-14:])))
    others = [point for point in points if point not in late]
    return late + rng.sample(others, min(KILL_POINTS - len(late), len(others)))


def get_payload():
    (payload,) = WORK.glob("cells.*")
    return payload


def damage_payload(offset):
    """Keeps the size and the mtime."""
    before = get_payload().stat()
    with get_payload().open("r+b") as file:
        file.seek(offset)
        file.write(b"damage")
    os.utime(get_payload(), ns=(before.st_atime_ns, before.st_mtime_ns))


def kill_midway(*arguments, remote=False):
    kill_at_call(*arguments, at=14, calls="pwrite", remote=remote)


@with_each_storage
@pytest.mark.parametrize("remote", [False, True])
@pytest.mark.parametrize("sync", [(), ("--no-sync",)])
def test_kill_at_any_call(expected, storage, remote, sync):
    options = (*storage, *sync, "--force")
    save_array("out.h5", OLD_DATA)
    for point in choose_kill_points(
        record_calls(*make_command(*options), remote=remote), f"{options}{remote}"
    ):
        os.remove("out.h5")
        old_bytes = Path(save_array("out.h5", OLD_DATA)).read_bytes()
        with open("out.h5", "rb") as old_file:
            kill_at_call(*make_command(*options), at=point, remote=remote)
            assert any(
                np.array_equal(load_array("out.h5"), values) for values in (OLD_DATA, expected)
            ), point
            run_halotile(
                *make_command(*options, band_rows=96, threads=2), env=make_fault_env(remote=remote)
            )
            assert old_file.read() == old_bytes
        assert_finished(expected)


@with_each_storage
def test_kill_at_any_call_of_shard(expected, storage):
    shard = make_command(*storage, "--shard", "1/2")
    for point in choose_kill_points(record_calls(*shard), f"shard{storage}"):
        for name in set(list_directory()) - {"in.h5"}:
            os.remove(name)
        kill_at_call(*shard, at=point)
        run_halotile(*shard)
        run_halotile(*make_command(*storage, "--shard", "0/2", "--no-sync"))
        run_halotile("join", "out.h5")
        assert_finished(expected)


@with_each_storage
@pytest.mark.parametrize("remote", [False, True])
def test_kill_at_any_call_of_join(expected, storage, remote):
    for index in range(3):
        run_halotile(*make_command(*storage, "--shard", f"{index}/3", "--no-sync"))
    shards = {path: path.read_bytes() for path in Path().glob("*shard*")}
    join = ("join", "out.h5", "--threads", 1)
    calls = record_calls(*join, remote=remote)
    for point in {*choose_kill_points(calls, f"join{storage}{remote}"), len(calls) - 1, len(calls)}:
        os.remove("out.h5")
        for path, content in shards.items():
            path.write_bytes(content)
        kill_at_call(*join, at=point, remote=remote)
        assert not Path("out.h5").exists() or np.array_equal(load_array("out.h5"), expected)
        run_halotile(*join, env=make_fault_env(remote=remote))
        assert_finished(expected)


def run_mpi(ranks, arguments, env_of_rank):
    """Each rank has its own environment, so that a single rank can be killed."""
    command = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
    command += ["--mca", "odls_base_sigkill_timeout", "0", "--mca", "btl", "self,vader"]
    for rank in range(ranks):
        variables = [f"{name}={value}" for name, value in env_of_rank(rank).items()]
        command += ["-n", "1", "env", *variables, BUILD / "halotile-mpi", *arguments, ":"]
    return subprocess.run(list(map(str, command[:-1])), capture_output=True, text=True, timeout=300)


@with_each_storage
@pytest.mark.parametrize("remote", [False, True])
def test_kill_at_any_call_of_any_rank(expected, storage, remote, tmp_path_factory):
    if not (BUILD / "halotile-mpi").exists():
        pytest.skip("halotile-mpi is not built")
    command, logs = make_command(*storage, "--force"), tmp_path_factory.mktemp("calls")
    result = run_mpi(
        2, command, lambda rank: make_fault_env(remote=remote) | {"FAULT_LOG": logs / str(rank)}
    )
    assert result.returncode == 0, result.stderr
    rng = random.Random(f"{storage}{remote}")
    for _ in range(max(1, KILL_POINTS // 4)):
        os.remove("out.h5")
        victim = rng.randrange(2)
        point = rng.randint(1, len((logs / str(victim)).read_text().split()))
        faults = {
            victim: make_fault_env("kill", point, remote=remote),
            1 - victim: make_fault_env(remote=remote),
        }
        assert run_mpi(2, command, faults.get).returncode != 0
        assert not Path("out.h5").exists() or np.array_equal(load_array("out.h5"), expected)
        result = run_mpi(rng.choice([1, 2, 3]), command, lambda rank: make_fault_env(remote=remote))
        assert result.returncode == 0, result.stderr
        assert_finished(expected)


@with_each_storage
def test_rerun_computes_only_missing_bands(expected, storage):
    kill_midway(*make_command(*storage))
    report = run_with_report(*make_command(*storage))
    assert 32 * 500 <= report["cells_resumed"] < DATA.size
    assert "restart_reason" not in report
    assert_finished(expected)


@with_each_storage
def test_damaged_payload_is_recomputed(expected, storage):
    kill_at_call(*make_command(*storage), at=1, calls="rename")
    damage_payload(get_payload().stat().st_size // 2)
    assert (
        DATA.size - 64 * 500
        <= run_with_report(*make_command(*storage))["cells_resumed"]
        < DATA.size
    )
    assert_finished(expected)


@pytest.mark.parametrize("change", ["input", "recipe", "compression", "damaged"])
def test_changed_job_restarts_with_reason(expected, change):
    save_array("in.h5", DATA + 1 if change == "input" else DATA)
    storage = STORAGES["compressed"] if change == "compression" else ()
    kill_midway(*make_command(*storage, sigma=2 if change == "recipe" else 1))
    if change == "input":
        save_array("in.h5", DATA)
    if change == "damaged":
        (WORK / "state").write_bytes(b"x" * 200)
    report = run_with_report(*make_command())
    assert report["cells_resumed"] == 0
    assert change in report["restart_reason"]
    assert_finished(expected)


def test_rerun_that_cannot_begin_keeps_checkpoint(expected):
    kill_midway(*make_command())
    run_halotile(*make_command(), status=1, env=make_fault_env(errno.EDQUOT, 1, "fallocate"))
    assert run_with_report(*make_command())["cells_resumed"] > 0
    assert_finished(expected)


def test_no_resume_restarts(expected):
    kill_midway(*make_command())
    assert run_with_report(*make_command("--no-resume"))["cells_resumed"] == 0
    assert_finished(expected)


def test_copied_checkpoint_is_resumed(expected):
    kill_midway(*make_command())
    shutil.copytree(WORK, "copy.h5.halotile-work")
    assert run_with_report(*make_command(out="copy.h5"))["cells_resumed"] > 0
    assert np.array_equal(load_array("copy.h5"), expected)


@with_each_storage
@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT, signal.SIGUSR1])
def test_signal_stops_run_and_keeps_checkpoint(expected, storage, stop):
    with pause_at_call(*make_command(*storage), at=14, calls="pwrite") as first:
        first.process.send_signal(stop)
        (line,) = first.finish(status=75)
    assert "same command" in line
    assert list_directory() == ["in.h5", WORK.name]
    assert run_with_report(*make_command(*storage))["cells_resumed"] > 0
    assert_finished(expected)


@with_each_storage
def test_stop_does_not_wait_for_hung_call(expected, storage):
    result = run_halotile(
        *make_command(*storage), status=75, env=make_fault_env("hang", 14, "pwrite")
    )
    (line,) = result.stderr.splitlines()
    assert "same command" in line
    assert run_with_report(*make_command(*storage))["cells_resumed"] > 0
    assert_finished(expected)


def test_stop_interrupts_final_flush(expected):
    with pause_at_call(*make_command(), at=1, calls="writeout") as first:
        first.process.terminate()
        first.finish(status=75)
    assert run_with_report(*make_command())["cells_resumed"] == DATA.size
    assert_finished(expected)


def test_kill_before_commit_loses_no_band_of_large_output():
    """Every band has a checksum, however fast the run is and with --no-sync too."""
    command = "generate", "random", "out.h5", "--shape", "6500x6500", "--no-sync"
    kill_at_call(*command, at=1, calls="rename")
    assert run_with_report(*command)["cells_resumed"] == 6500 * 6500


def test_concurrent_run_is_rejected(expected):
    with pause_at_call(*make_command(), at=14, calls="pwrite") as first:
        assert (
            "another run is writing out.h5" in run_halotile(*make_command(sigma=2), status=1).stderr
        )
        first.finish()
    assert_finished(expected)


@with_each_storage
@pytest.mark.parametrize("sigma", [1, 2])
def test_later_run_takes_over_without_locks(expected, storage, sigma):
    with (
        pause_at_call(
            *make_command(*storage, sigma=sigma), at=14, calls="pwrite", remote=True
        ) as first,
        pause_at_call(
            *make_command(*storage, band_rows=96), at=9, calls="pwrite", remote=True
        ) as second,
    ):
        (line,) = first.finish(status=1)
        assert "another run has taken over" in line
        second.finish()
    assert_finished(expected)


def choose_failures(calls, seed):
    """Yields a sample of each kind of call, with its errno on a full or failing disk."""
    rng = random.Random(seed)
    causes = {"fallocate": errno.ENOSPC, "madvise": errno.EFAULT, "mkdir": errno.EDQUOT}
    for call in ("mkdir", "fallocate", "madvise", "pwrite", "ftruncate", "rename"):
        count = calls.count(call)
        for at in rng.sample(range(1, count + 1), min(count, KILL_POINTS)):
            yield call, at, causes.get(call, rng.choice([errno.ENOSPC, errno.EIO]))
    yield "pwrite", calls.count("pwrite") - 1, errno.ENOSPC  # as libhdf5 closes the file
    yield "writeout", 1, errno.EIO
    yield "fsync", 1, errno.EIO
    yield "close", 1, errno.EDQUOT


@with_each_storage
def test_failed_call_prints_one_line_and_keeps_old_output(expected, storage):
    command = make_command(*storage, "--force", "--quiet")
    save_array("out.h5", OLD_DATA)
    calls = record_calls(*command)
    save_array("out.h5", OLD_DATA)
    for call, at, cause in choose_failures(calls, str(storage)):
        (line,) = run_halotile(
            *command, status=1, env=make_fault_env(cause, at, call)
        ).stderr.splitlines()
        assert "out.h5" in line
        assert ("full" if call == "madvise" else os.strerror(cause)) in line
        assert list_directory() == ["in.h5", "out.h5"], (call, at)
        assert np.array_equal(load_array("out.h5"), OLD_DATA)
    assert np.array_equal(load_array("in.h5"), DATA)


MAPPED_CHUNKS = ("--compress", "gzip:1", "--chunks", "200x500")


def test_large_chunks_are_resumed_and_leave_no_reserved_space(expected):
    kill_at_call(*make_command(*MAPPED_CHUNKS), at=3, calls="madvise")
    assert run_with_report(*make_command(*MAPPED_CHUNKS))["cells_resumed"] == 400 * 500
    assert_finished(expected)
    assert os.stat("out.h5").st_blocks * 512 < DATA.nbytes


def test_large_chunks_tolerate_failed_preallocation(expected):
    assert "fallocate" in record_calls(*make_command(*MAPPED_CHUNKS))
    run_halotile(
        *make_command(*MAPPED_CHUNKS, "--force"), env=make_fault_env(errno.ENOSPC, 1, "fallocate")
    )
    assert_finished(expected)


def test_failed_directory_flush_is_reported(expected):
    result = run_halotile(
        *make_command("--quiet"), status=1, env=make_fault_env(errno.EIO, 2, "fsync")
    )
    assert "cannot flush the directory" in result.stderr


@with_each_storage
@pytest.mark.parametrize("change", ["truncated", "rewritten"])
def test_input_modified_during_run_is_rejected(expected, storage, change):
    save_array("out.h5", OLD_DATA)
    with pause_at_call(*make_command(*storage, "--force"), at=6, calls="pwrite") as first:
        with open("in.h5", "r+b") as file:
            file.seek(700000)
            file.truncate() if change == "truncated" else file.write(bytes(8))
        (line,) = first.finish(status=1)
    assert "in.h5" in line
    assert list_directory() == ["in.h5", "out.h5"]
    assert np.array_equal(load_array("out.h5"), OLD_DATA)


def get_statistics(report):
    return {key: report[key] for key in ("missing_in", "missing_out", "range")}


@with_each_storage
@pytest.mark.parametrize("band_rows", [32, 96, 160])
def test_resumed_run_reports_statistics_of_whole_output(storage, band_rows):
    data = np.where(DATA < 0.1, np.nan, DATA)
    save_array("in.h5", data)
    options = (*storage, "--missing", "spread", "--no-sync")
    with pause_at_call(*make_command(*options, band_rows=64), at=5, calls="pwrite"):
        pass  # leaving the block kills the run
    report = run_with_report(*make_command(*options, band_rows=band_rows))
    assert 0 < report["cells_resumed"] < report["cells"] == data.size
    result = load_array("out.h5")
    assert get_statistics(report) == {
        "missing_in": np.isnan(data).sum(),
        "missing_out": np.isnan(result).sum(),
        "range": [np.nanmin(result), np.nanmax(result)],
    }


CHUNKED = STORAGES["compressed"]
OTHER_HOST = {"FAULT_HOST": "other"}


def count_payload_reads(*arguments, env=None):
    log = Path("reads.log")
    log.touch()
    env = make_fault_env(calls="pread") | {"FAULT_LOG": str(log)} | (env or {})
    assert run_with_report(*arguments, "--verify", 0, env=env)["cells_resumed"] > 0
    count = len(log.read_text().split())
    log.unlink()
    return count


@pytest.mark.parametrize(
    ("sync", "env", "is_reread"),
    [((), {}, False), (("--no-sync",), {}, False), (("--no-sync",), OTHER_HOST, True)],
    ids=["flushed", "cached", "neither"],
)
def test_data_is_reread_after_clean_stop_only_if_it_may_be_lost(expected, sync, env, is_reread):
    stop_at_call(*make_command(*CHUNKED, *sync), at=14, calls="pwrite")
    assert (count_payload_reads(*make_command(*CHUNKED, *sync), env=env) > 0) == is_reread
    assert_finished(expected)


def test_validated_data_is_not_reread_on_another_host(expected):
    """The second run flushes and validates the first one's chunks, and stops at its next write."""
    kill_midway(*make_command(*CHUNKED))
    stop_at_call(*make_command(*CHUNKED), at=2, calls="pwrite")
    assert count_payload_reads(*make_command(*CHUNKED), env=OTHER_HOST) == 0
    assert_finished(expected)


def test_data_is_reread_after_kill(expected):
    stop_at_call(*make_command(*CHUNKED), at=14, calls="pwrite")
    kill_midway(*make_command(*CHUNKED))
    assert count_payload_reads(*make_command(*CHUNKED)) > 0
    assert_finished(expected)


@with_each_storage
def test_payload_damaged_after_clean_stop_is_recomputed(expected, storage):
    stop_at_call(*make_command(*storage), at=14, calls="pwrite")
    damage_payload(5000)
    assert run_with_report(*make_command(*storage, "--verify", 0))["cells_resumed"] > 0
    assert_finished(expected)


@pytest.mark.parametrize("is_clean", [True, False])
def test_other_host_appends_in_place_only_after_clean_stop(expected, is_clean):
    (stop_at_call if is_clean else kill_at_call)(*make_command(*CHUNKED), at=14, calls="pwrite")
    with get_payload().open("rb") as first_payload:
        run_halotile(*make_command(*CHUNKED), env=make_fault_env() | OTHER_HOST)
        assert os.path.samestat(os.fstat(first_payload.fileno()), os.stat("out.h5")) == is_clean
    assert_finished(expected)


@with_each_storage
def test_work_survives_renaming_its_directory(expected, storage):
    os.mkdir("before")
    os.rename("in.h5", "before/in.h5")
    os.chdir("before")
    kill_midway(*make_command(*storage))
    directory = os.fsencode(Path.cwd().resolve())
    assert not any(directory in path.read_bytes() for path in WORK.iterdir())
    os.rename("../before", "../after")
    assert run_with_report(*make_command(*storage))["cells_resumed"] > 0
    assert_finished(expected)


def test_output_with_unlimited_dimension_is_resumed_after_finalization():
    save_array("in.h5", DATA, maxshape=(None, 500))
    kill_at_call(*make_command(sigma=0), at=1, calls="rename")
    assert run_with_report(*make_command(sigma=0))["cells_resumed"] == DATA.size
    with h5py.File("out.h5") as file:
        assert np.array_equal(file["data"], DATA)


def test_stopped_exhaustive_verification_continues():
    data = np.tile(DATA, (3, 3))
    save_array("in.h5", data)
    options = "--no-sync", "--verify", "all", "--memory", "16M", "--chunks", "100x500"
    command = make_command(*options, band_rows=100)
    total_read_count = len(record_calls(*command, calls="pread"))
    os.remove("out.h5")
    stop_at_call(*command, at=total_read_count * 3 // 4, calls="pread")
    with tempfile.NamedTemporaryFile("r") as log:
        env = make_fault_env(calls="pread") | {"FAULT_LOG": log.name}
        report = run_with_report(*command, env=env)
        assert len(log.read().split()) < total_read_count * 2 // 3
    assert report["cells_resumed"] == report["verified"]["cells"] == data.size
