"""--variables writes several arrays of a file into one output."""

import os
import subprocess

import h5py
import netCDF4
import numpy as np
import pytest
from cluster import HALOTILE_MPI, MPI_ENVIRONMENT, mpi_is_missing
from faults import kill_at_call, record_calls
from grid_files import create_ocean, open_dataset, run_job, xr
from harness import load_array, run_halotile, run_refused
from numpy.testing import assert_array_equal

STEPS = ("--gaussian", 1, "--region", "1:6,2:9")


@pytest.fixture(autouse=True)
def ocean(enter_temporary_directory):
    dataset = create_ocean()
    dataset["quality"] = (dataset.sst.dims, np.zeros(dataset.sst.shape, "i1"), {"flag_values": 0})
    dataset["zonal"] = dataset.salt.mean("lon")
    dataset.to_netcdf("in.nc", unlimited_dims=["time"])
    return dataset


def assert_filtered(path, names):
    result = open_dataset(path)
    for name in names:
        run_job("filter", f"in.nc:/{name}", f"{name}.nc", *STEPS)
        xr.testing.assert_equal(result[name], open_dataset(f"{name}.nc")[name])
    run_halotile("verify", path, "--verify", "all")


@pytest.mark.parametrize("storage", [(), ("--compress", "gzip", "--chunks", "2x4x4")])
@pytest.mark.parametrize("output", ["out.nc", "out.zarr"])
def test_each_variable_equals_its_own_run(output, storage):
    for _ in range(2):  # the second run replaces the first's output
        report = run_job("filter", "in.nc", output, "--variables", "sst,salt", *STEPS, *storage)
    assert [entry["dataset"] for entry in report["outputs"]] == ["/sst", "/salt"]
    assert report["cells"] == 2 * 4 * 5 * 7
    assert open_dataset(output).history.count("halotile") == 1
    assert open_dataset(output).history.endswith("--variables /sst,/salt")
    assert_filtered(output, ["sst", "salt"])


def test_records_can_be_appended():
    run_job("filter", "in.nc", "out.nc", "--variables", "sst,salt", *STEPS)
    with netCDF4.Dataset("out.nc", "a") as file:
        before = file["salt"][:]
        file["sst"][4] = 1
        assert_array_equal(file["salt"][:4], before)
        assert file["salt"][4].mask.all()


def test_all_skips_and_names_what_the_steps_do_not_suit():
    report = run_job("filter", "in.nc", "out.nc", "--variables", "all", *STEPS)
    assert {entry["dataset"] for entry in report["outputs"]} == {"/sst", "/salt"}
    omissions = " ".join(report["not_carried"])
    assert "/quality holds classes" in omissions
    assert "/zonal" in omissions
    assert "/area" not in omissions
    assert_array_equal(open_dataset("out.nc").area, open_dataset("in.nc").area[1:6, 2:9])


@pytest.mark.parametrize("join", [(), ("--virtual",)])
def test_shards_of_several_variables_join(join):
    for index in range(3):
        run_job(
            "filter", "in.nc", "out.nc", "--variables", "sst,salt", *STEPS, "--shard", f"{index}/3"
        )
    run_halotile("join", "out.nc", *join)
    assert_filtered("out.nc", ["sst", "salt"])


def test_verify_checks_every_variable():
    run_job("filter", "in.nc", "out.nc", "--variables", "sst,salt", *STEPS)
    with h5py.File("out.nc", "a") as file:
        file["salt"][0, 0, 0] += 1
    run_halotile("verify", "out.nc:/sst", "--verify", "all")
    run_halotile("verify", "out.nc", "--verify", "all", status=3)


def test_output_path_is_the_group_of_several_variables():
    run_job("filter", "in.nc", "out.h5:/smooth", "--variables", "sst, salt", *STEPS)
    assert load_array("out.h5", "smooth/salt").shape == (4, 5, 7)
    assert load_array("out.h5", "lon").shape == (7,)


@pytest.mark.parametrize(
    ("variables", "status", "cause"),
    [
        ("sst,absent", 1, "no dataset /absent"),
        ("sst,sst", 2, "named twice"),
        ("sst,", 2, "empty"),
        ("sst,quality", 2, "holds classes"),
        ("sst,area", 2, "describes the grid"),
        ("sst,zonal", 2, "different coordinates for their dimension"),
    ],
)
def test_unsuitable_lists_are_refused(variables, status, cause):
    arguments = ("filter", "in.nc", "out.nc", "--variables", variables, *STEPS)
    assert cause in run_refused(*arguments, status=status)


def test_replacing_an_output_never_loses_a_variable():
    run_job("filter", "in.nc", "out.nc", "--variables", "sst,salt", *STEPS)
    assert "/salt" in run_refused("filter", "in.nc:/sst", "out.nc", "--force", *STEPS, status=1)


def test_named_input_serves_every_variable(ocean):
    ocean.sst.mean("time").to_netcdf("mean.nc")
    arguments = ("--variables", "sst,salt", "--input", "m=mean.nc", "--expr", "x - m")
    report = run_job("filter", "in.nc", "out.nc", *arguments)
    assert [entry.get("name") for entry in report["inputs"]] == [None, "m", None]
    expected = ocean.salt - ocean.sst.mean("time")
    np.testing.assert_allclose(open_dataset("out.nc").salt, expected, atol=1e-12)
    run_halotile("verify", "out.nc")


@pytest.mark.parametrize("output", ["out.nc", "out.zarr"])
def test_killed_run_of_several_variables_resumes(output):
    plan = ("--variables", "sst,salt", *STEPS, "--band-rows", 2, "--threads", 1, "--no-sync")
    calls = record_calls("filter", "in.nc", f"whole.{output}", *plan)
    kill_at_call("filter", "in.nc", output, *plan, at=2 * len(calls) // 3)
    assert run_job("filter", "in.nc", output, *plan)["cells_resumed"] > 0
    assert_filtered(output, ["sst", "salt"])


@pytest.mark.skipif(mpi_is_missing(), reason="halotile-mpi or mpirun is missing")
def test_ranks_share_every_variable():
    command = [HALOTILE_MPI, "filter", "in.nc", "out.nc", "--variables", "sst,salt", *STEPS]
    env = MPI_ENVIRONMENT | os.environ
    subprocess.run(["mpirun", "-n", "2", *map(str, command)], env=env, check=True, timeout=120)
    assert_filtered("out.nc", ["sst", "salt"])
