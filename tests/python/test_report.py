"""The JSON report and the trace."""

import json
import os
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest
from cluster import HALOTILE_MPI, MPI_ENVIRONMENT, mpi_is_missing
from faults import kill_at_call
from harness import load_array, run_halotile, run_refused, save_array


def run_report(*arguments):
    def reject_constant(name):
        raise ValueError(f"{name} is not JSON")

    return json.loads(run_halotile(*arguments, "--json").stdout, parse_constant=reject_constant)


def test_trace_has_every_phase_of_every_band():
    save_array("in.h5", np.ones((100, 50), np.float32))
    arguments = "--box", 3, "--band-rows", 10, "--trace", "trace.json", "--report", "report.json"
    run_halotile("filter", "in.h5", "out.h5", *arguments)
    report = json.loads(Path("report.json").read_text())
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert {(event["args"]["band"], event["name"]) for event in events} == {
        (band, phase) for band in range(10) for phase in report["band_seconds"]
    }
    assert report["verified"]["bands"] == report["devices"][0]["bands"] == 10


@pytest.mark.parametrize("option", ["--report", "--trace"])
@pytest.mark.parametrize("name", ["in.h5", "out.h5", "./out.h5", ".", "absent/report.json"])
def test_report_file_cannot_overwrite_input_or_output(option, name):
    save_array("in.h5", np.ones((4, 4)))
    assert name in run_refused(
        "filter", "in.h5", "out.h5", "--box", 3, option, name, "--force", status=1
    )
    assert load_array("in.h5").sum() == 16


def test_report_file_replaces_report_but_not_weights():
    Path("mask.txt").write_text("{{1, 2}, {3, 4}}")
    arguments = (
        "filter",
        save_array("in.h5", np.ones((4, 4))),
        "out.h5",
        "--mask",
        "mask.txt",
        "--force",
    )
    assert "mask.txt" in run_refused(*arguments, "--report", "mask.txt", status=1)
    for _ in range(2):
        run_halotile(*arguments, "--report", "report.json")


def test_report_info_and_dry_run_state_one_reading():
    stored = np.arange(60, dtype="int16").reshape(3, 4, 5)
    save_array("in.h5", stored, {"scale_factor": 0.5, "_FillValue": np.int16(7)})
    options = "--axes", "0,2", "--nodata", 9
    arguments = "filter", "in.h5", "out.h5", "--box", 3, *options
    reading = run_report(*arguments, "--dry-run")["inputs"][0]["reading"]
    assert (reading["axes"], reading["nodata"]) == ([0, 2], [7, 9])
    assert reading["packing"]["scale"] == 0.5
    assert run_report("info", "in.h5", *options)["datasets"][0]["reading"] == reading
    assert run_report(*arguments)["inputs"][0]["reading"] == reading
    assert run_report("verify", "out.h5")["inputs"][0]["reading"]["nodata"] == [7, 9]


FILTER = "filter", "in.h5", "out.h5", "--box", "3", "--band-rows", "4"


def save_values_with_gaps():
    values = np.random.default_rng(0).normal(size=(2, 60, 33)).astype("float32")
    save_array("in.h5", np.where(np.abs(values) < 0.02, np.nan, values))


def assert_report_describes_output(report):
    result = load_array("out.h5")
    assert report["missing_in"] == np.isnan(load_array("in.h5")).sum() > 0
    assert report["missing_out"] == np.isnan(result).sum()
    assert report["range"] == [np.nanmin(result), np.nanmax(result)]


@pytest.mark.parametrize("missing", ["skip", "spread", "fill"])
def test_report_counts_missing_values_and_range(missing, device):
    save_values_with_gaps()
    assert_report_describes_output(run_report(*FILTER, "--missing", missing, "--devices", device))


def test_report_includes_resumed_work():
    save_values_with_gaps()
    kill_at_call(*FILTER, "--threads", 1, at=14, calls="pwrite")
    report = run_report(*FILTER)
    assert 0 < report["cells_resumed"] < report["cells"]
    assert_report_describes_output(report)


def test_report_of_join_includes_every_shard():
    save_values_with_gaps()
    for index in range(3):
        run_halotile(*FILTER, "--shard", f"{index}/3")
    assert_report_describes_output(run_report("join", "out.h5"))


@pytest.mark.skipif(mpi_is_missing(), reason="halotile-mpi or mpirun is missing")
def test_report_includes_every_rank():
    save_values_with_gaps()
    command = "mpirun", "-n", "3", HALOTILE_MPI, *FILTER, "--json"
    output = subprocess.check_output(command, env=os.environ | MPI_ENVIRONMENT, timeout=120)
    assert_report_describes_output(json.loads(output))


@pytest.mark.parametrize(
    ("values", "expected_range"),
    [
        (np.float32([-np.inf, 1, np.inf]), ["-inf", "inf"]),
        (np.float64([np.finfo(float).min, 0.1]), [np.finfo(float).min, 0.1]),
        (np.uint64([2**63 - 1, 2**64 - 1]), [2**63 - 1, str(2**64 - 1)]),
        (np.float32([np.nan, np.nan]), None),
    ],
)
def test_extreme_range_is_valid_json(values, expected_range):
    report = run_report("filter", save_array("in.h5", values), "out.h5", "--max", 1)
    assert report["range"] == expected_range


def test_range_of_packed_output_is_unpacked():
    options = "--dtype", "int16", "--pack", "-0.5,10", "--fill-value", -99
    report = run_report(
        "filter", save_array("in.h5", [[1, 4, np.nan]]), "out.h5", "--max", 1, *options
    )
    assert (report["range"], report["missing_out"]) == ([1, 4], 1)
    assert report["output"]["packing"] == {"scale": -0.5, "offset": 10}
    with h5py.File("out.h5") as file:
        assert report["output"]["fill_value"] == file["data"].attrs["_FillValue"] == -99
