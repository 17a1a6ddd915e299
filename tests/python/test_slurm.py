"""The templates of scripts/slurm, on a real Slurm."""

import json
import os
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import slow_disk
from cluster import get_slurm_skip_reason, mpi_is_missing, start_private_slurm
from harness import ROOT, load_array, run_halotile, save_array
from slow_disk import STEPS, wait_until

TEMPLATES = ROOT / "scripts/slurm"
SOURCE, TARGET = "it's $(an) input *.h5", '-a "result"; 100%j, ünï.h5'


@pytest.fixture(scope="module")
def slurm():
    if reason := get_slurm_skip_reason():
        pytest.skip(reason)
    with start_private_slurm() as cluster:
        yield cluster


def get_slow_environment():
    env = slow_disk.slow_down()
    return {name: env[name] for name in ("LD_PRELOAD", "ASAN_OPTIONS")}


def submit_template(slurm, template, *options, filter_options=(), env=None):
    arguments = ["filter", *STEPS, *filter_options, "--", SOURCE, TARGET]
    command = ["sbatch", "--parsable", "--gres=none", *options, TEMPLATES / template, *arguments]
    return slurm(*command, env={**get_slow_environment(), **(env or {})})


def get_job_field(slurm, job, name):
    return re.search(rf"\b{name}=(\S+)", slurm("scontrol", "show", "job", job))[1]


def wait_for_final_state(slurm, job):
    final_states = ("COMPLETED", "FAILED", "CANCELLED")
    wait_until(lambda: get_job_field(slurm, job, "JobState") in final_states, f"job {job} to end")
    return get_job_field(slurm, job, "JobState")


def signal_and_wait_for_requeue(slurm, job):
    """Sends what Slurm sends before the time limit."""
    slurm("scancel", "--signal=USR1", job)
    wait_until(lambda: get_job_field(slurm, job, "JobState") == "PENDING", "the requeue")
    slow_disk.speed_up()


@pytest.mark.parametrize(
    ("template", "options", "writers"),
    [("one-node.sbatch", [], 1), ("many-nodes.sbatch", ["--nodes=2", "--ntasks-per-node=2"], 4)],
)
def test_a_signalled_job_requeues_and_finishes(slurm, template, options, writers):
    if writers > 1 and mpi_is_missing():
        pytest.skip("halotile-mpi is missing")
    expected = slow_disk.save_long_job_input(SOURCE)
    job = submit_template(slurm, template, *options)
    slow_disk.wait_for_bands(writers)
    signal_and_wait_for_requeue(slurm, job)
    assert wait_for_final_state(slurm, job) == "COMPLETED"
    assert get_job_field(slurm, job, "Restarts") == "1"
    assert np.array_equal(load_array(TARGET), expected)
    log = Path(f"slurm-{job}.out").read_text()
    assert log.count("same command") == log.count("resumed") == 1


def test_a_cancelled_job_stays_cancelled(slurm):
    slow_disk.save_long_job_input(SOURCE)
    job = submit_template(slurm, "one-node.sbatch")
    slow_disk.wait_for_bands()
    slurm("scancel", job)
    assert wait_for_final_state(slurm, job) == "CANCELLED"
    assert get_job_field(slurm, job, "Restarts") == "0"


def test_restarts_are_capped(slurm):
    slow_disk.save_long_job_input(SOURCE)
    job = submit_template(slurm, "one-node.sbatch", env={"HALOTILE_MAX_RESTARTS": "0"})
    slow_disk.wait_for_bands()
    slurm("scancel", "--signal=USR1", job)
    assert wait_for_final_state(slurm, job) == "FAILED"
    assert get_job_field(slurm, job, "ExitCode") == "75:0"
    assert get_job_field(slurm, job, "Restarts") == "0"
    assert "HALOTILE_MAX_RESTARTS" in Path(f"slurm-{job}.out").read_text()


def test_a_job_that_saves_no_work_is_not_requeued(slurm):
    slow_disk.save_long_job_input(SOURCE)
    job = submit_template(slurm, "one-node.sbatch", filter_options=["--no-resume"])
    wait_until(lambda: list(Path().glob("*.halotile-work")), "the run to start")
    slurm("scancel", "--signal=USR1", job)
    assert wait_for_final_state(slurm, job) == "FAILED"
    assert get_job_field(slurm, job, "ExitCode") == "76:0"
    assert get_job_field(slurm, job, "Restarts") == "0"


def submit_array(slurm, shards, env=None):
    stdout = slurm(TEMPLATES / "array.sh", shards, SOURCE, TARGET, *STEPS, env=env)
    return re.findall(r"job (\d+)", stdout)


def test_an_array_requeues_one_shard_and_joins(slurm):
    expected = slow_disk.save_long_job_input(SOURCE)
    array, join = submit_array(slurm, 3, get_slow_environment())
    slow_disk.wait_for_bands(3)
    signal_and_wait_for_requeue(slurm, f"{array}_2")  # the task that has the array's own number
    assert wait_for_final_state(slurm, join) == "COMPLETED"
    assert [get_job_field(slurm, f"{array}_{task}", "Restarts") for task in range(3)] == [
        "0",
        "0",
        "1",
    ]
    assert np.array_equal(load_array(TARGET), expected)
    remaining = {name for name in os.listdir() if not name.startswith("slurm-")}
    assert remaining == {SOURCE, TARGET, "expected.h5"}


def test_a_failed_array_is_neither_requeued_nor_joined(slurm):
    array, join = submit_array(slurm, 1)  # the input is missing
    assert wait_for_final_state(slurm, join) == "CANCELLED"
    assert (wait_for_final_state(slurm, array), get_job_field(slurm, array, "Restarts")) == (
        "FAILED",
        "0",
    )


def run_in_first_task(slurm, srun_options, *command, env=None):
    """Runs `command` in task 0 of a step while the others do nothing, as under `srun --pty`."""
    script = f'[ "$SLURM_PROCID" != 0 ] || {shlex.join(map(str, command))}'
    return slurm("srun", "--nodes=1", *srun_options, "bash", "-c", script, env=env)


def parse_limits(info_text):
    cpu = json.loads(info_text)["cpu"]
    return cpu["threads"], cpu["memory_bytes"]


@pytest.fixture
def two_cores_and_400_mib():
    if parse_limits(run_halotile("info", "--json").stdout)[0] < 2:
        pytest.skip("needs two cores")
    return 2, 400 << 20


def test_only_shards_divide_a_step(slurm, two_cores_and_400_mib):
    step, salloc_variables = ["--ntasks=2"], {"SLURM_MEM_PER_NODE": "400"}
    info = run_in_first_task(slurm, step, "halotile", "info", "--json", env=salloc_variables)
    assert parse_limits(info) == two_cores_and_400_mib
    save_array("in.h5", np.zeros((4000, 4000), "u1"))
    plan = ["halotile", "filter", "in.h5", "out.h5", "--gaussian", 9, "--dry-run", "--json"]
    for options, expected_threads in ([], 2), (["--shard", "0/2"], 1):
        report = json.loads(run_in_first_task(slurm, step, *plan, "--devices", "cpu", *options))
        assert report["plan"]["threads"] == expected_threads


@pytest.mark.parametrize("request_option", ["--cpus-per-task=2", "--ntasks=2"])
def test_batch_script_ignores_the_submitting_step(slurm, two_cores_and_400_mib, request_option):
    sbatch = ["sbatch", "--wait", "--nodes=1", "--mem=400M", request_option]
    step = ["--ntasks=2", "--cpus-per-task=1"]
    run_in_first_task(slurm, step, *sbatch, "--wrap", "halotile info --json >info.json")
    assert parse_limits(Path("info.json").read_text()) == two_cores_and_400_mib


@pytest.mark.parametrize(
    ("template", "inherited", "requested", "expected_mib"),
    [
        ("one-node.sbatch", "SLURM_MEM_PER_CPU", "--mem=400M", 400),
        ("array-task.sbatch", "SLURM_MEM_PER_NODE", "--mem-per-cpu=150M", 300),
    ],
)
def test_templates_keep_only_their_own_memory_request(
    slurm, template, inherited, requested, expected_mib
):
    script = (TEMPLATES / template).read_text()
    Path(template).write_text(re.sub(r"--mem=\w+", requested, script))
    sbatch = ["sbatch", "--parsable", "--gres=none", "--cpus-per-task=2", "--output=info.json"]
    job = slurm(*sbatch, template, "info", "--json", env={inherited: "50"})
    assert wait_for_final_state(slurm, job) == "COMPLETED"
    assert parse_limits(Path("info.json").read_text())[1] == expected_mib << 20


def test_an_array_submitted_from_another_array_is_joined(slurm):
    expected = slow_disk.save_long_job_input(SOURCE)
    inherited = {
        "SLURM_ARRAY_JOB_ID": "9999",
        "SLURM_ARRAY_TASK_ID": "1",
        "SLURM_MEM_PER_CPU": "50",
    }
    _, join = submit_array(slurm, 2, inherited)
    assert wait_for_final_state(slurm, join) == "COMPLETED"
    assert np.array_equal(load_array(TARGET), expected)
