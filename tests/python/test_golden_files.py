"""Files that each release stored must still verify, join and resume. tests/golden/make.sh made the
archives."""

import ctypes
import json
import os
import struct
import tarfile
from pathlib import Path

import h5py
import hdf5plugin  # noqa: F401 (registers the zstd and LZ4 filters)
import numpy as np
import pytest
from faults import kill_at_call
from harness import ROOT, load_array, run_halotile, run_refused

FILTER = "filter --gaussian 1 --taps-x 1,2,1 --edge wrap"
JOBS = {
    "plain": f"{FILTER} in.h5",
    "transposed": f"{FILTER} --axes 1,0 --dtype int16 in.h5",
    "gzip": f"{FILTER} --compress gzip --chunks 8x16 in.h5",
    "zstd": "generate random --shape 2x16x12 --seed 3 --compress zstd --chunks 8x8",
    "lz4": "sum --weights 2,-0.5 --compress lz4 --chunks 8x16 in.h5 in.h5",
    "odim": "filter --box 3 in-odim.h5",
    "rgb": "filter --box 3 in-rgb.h5",
    "packed": "filter --box 3 --dtype int16 in-packed.h5",
}
REINTERPRETED = ["odim", "rgb", "packed"]  # these jobs gave other results in version 1
UNCHANGED = [name for name in JOBS if name not in REINTERPRETED]
ARCHIVE_JOBS = {"0.1.0": UNCHANGED, "0.2.0": list(JOBS), "version-2": list(JOBS)}
VERSION_1_ARCHIVES = ["0.1.0", "0.2.0"]
VERSION_1_DIRECTORY = b"/srv/specimens"

ALL_CASES = [(archive, name) for archive, names in ARCHIVE_JOBS.items() for name in names]
RESUMABLE_CASES = [
    (archive, name)
    for archive, name in ALL_CASES
    if archive not in VERSION_1_ARCHIVES or name in UNCHANGED
]


def extract_archive(name):
    with tarfile.open(ROOT / f"tests/golden/{name}.tar.xz") as archive:
        archive.extractall()


def get_dataset_path(name):
    return "dataset1/data1/data" if name == "odim" else "data"


def assert_same_dataset(actual_file, name):
    with h5py.File(actual_file) as new, h5py.File(f"{name}.h5") as old:
        actual, expected = new[get_dataset_path(name)], old[get_dataset_path(name)]
        assert actual[...].tobytes() == expected[...].tobytes()
        for setting in ("dtype", "shape", "chunks", "compression"):
            assert getattr(actual, setting) == getattr(expected, setting)
        assert set(actual.attrs) >= set(expected.attrs)


def compute_xxh3(data):
    function = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    function.restype = ctypes.c_int64
    return function(data, ctypes.c_size_t(len(data)))


def relocate_version_1_work(name, dataset=b"/data"):
    """A version 1 recipe holds its inputs' absolute paths, and its work a digest of the recipe.
    This gives the work directory and the shards the digest that they would have had here, with the
    input's path /data given as `dataset`."""
    with h5py.File(f"{name}.h5") as file:
        recipe = file[get_dataset_path(name)].attrs["halotile_recipe"]
    recipe = recipe.encode() if isinstance(recipe, str) else bytes(recipe)
    if json.loads(recipe)["version"] > 1:
        return
    old = compute_xxh3(recipe)
    recipe = recipe.replace(b'"/data"', b'"%s"' % dataset)
    new = compute_xxh3(recipe.replace(VERSION_1_DIRECTORY, os.fsencode(Path.cwd().resolve())))
    state_path = Path(f"{name}-killed.h5.halotile-work/state")
    state = state_path.read_bytes()[:-8]
    assert struct.pack("q", old) in state
    state = state.replace(struct.pack("q", old), struct.pack("q", new))
    state_path.write_bytes(state + struct.pack("q", compute_xxh3(state)))
    for shard in Path().glob(f"{name}-shards.h5.shard-*"):
        with h5py.File(shard, "r+") as file:
            attributes = file["halotile_shard"].attrs
            settings = json.loads(attributes["halotile_settings"])
            assert settings["digests"][1] == old
            settings["digests"][1] = new
            attributes["halotile_settings"] = json.dumps(settings)


def count_journaled_elements(output):
    """Reads the journal as docs/outputs.md describes it."""
    directory = Path(f"{output}.halotile-work")
    is_version_1 = np.fromfile(directory / "state", np.int64)[1] == 1
    (journal,) = directory.glob("journal.*")
    width, header_words = (12, 0) if is_version_1 else (19, 4)
    words = np.frombuffer(journal.read_bytes()[: journal.stat().st_size // 8 * 8], np.int64)
    words = words[header_words:]
    records = words[: len(words) // width * width].reshape(-1, width)
    finished = records if is_version_1 else records[records[:, 11] == 1]
    return finished[:, 1:6:2].prod(axis=1).sum()


def run_job(job, output, *options):
    return json.loads(run_halotile(*job.split(), output, "--no-sync", "--json", *options).stdout)


def assert_all_work_resumed(job, output):
    expected = count_journaled_elements(output)
    report = run_job(job, output)
    assert "restart_reason" not in report
    assert report["cells_resumed"] == expected > 0


def test_every_archive_is_tested():
    archives = (ROOT / "tests/golden").glob("*.tar.xz")
    assert {path.name.removesuffix(".tar.xz") for path in archives} == set(ARCHIVE_JOBS)


@pytest.mark.parametrize(("archive", "name"), ALL_CASES + [(a, "virtual") for a in ARCHIVE_JOBS])
def test_output_passes_verification(archive, name):
    extract_archive(archive)
    run_halotile("verify", f"{name}.h5", "--verify", "all")


@pytest.mark.parametrize(("archive", "name"), ALL_CASES)
def test_shards_join(archive, name):
    extract_archive(archive)
    output, dataset = f"{name}-shards.h5", get_dataset_path(name)
    run_halotile("join", output, "--virtual", "--no-sync")
    assert load_array(output, dataset).tobytes() == load_array(f"{name}.h5", dataset).tobytes()
    run_halotile("verify", output)
    run_halotile("join", output, "--force")
    assert_same_dataset(output, name)
    run_halotile("verify", output)
    assert not list(Path().glob(f"{output}.*"))


@pytest.mark.parametrize(("archive", "name"), RESUMABLE_CASES)
@pytest.mark.parametrize("new_index", [0, 1])
def test_old_shard_joins_new_shard(archive, name, new_index):
    extract_archive(archive)
    relocate_version_1_work(name)
    output = f"{name}-shards.h5"
    os.remove(f"{output}.shard-{new_index}-of-2")
    for index in range(2):
        report = run_job(JOBS[name], output, "--shard", f"{index}/2")
        assert report["cells_resumed"] == (0 if index == new_index else report["cells"])
    run_halotile("join", output)
    assert_same_dataset(output, name)
    assert VERSION_1_DIRECTORY not in Path(output).read_bytes()
    assert not list(Path().glob(f"{output}.*"))


@pytest.mark.parametrize(("archive", "name"), RESUMABLE_CASES)
def test_killed_run_is_resumed(archive, name):
    extract_archive(archive)
    relocate_version_1_work(name)
    assert_all_work_resumed(JOBS[name], f"{name}-killed.h5")
    assert_same_dataset(f"{name}-killed.h5", name)


@pytest.mark.parametrize("archive", ARCHIVE_JOBS)
def test_large_killed_run_is_resumed(archive):
    extract_archive(archive)
    assert_all_work_resumed("generate julia --shape 262144x256", "large-killed.h5")


@pytest.mark.parametrize("dataset", ["//data", "/./data/"])
def test_work_with_unnormalized_dataset_path_is_reused(dataset):
    extract_archive("0.2.0")
    relocate_version_1_work("plain", dataset.encode())
    job = f"{JOBS['plain']}:{dataset}"
    assert_all_work_resumed(job, "plain-killed.h5")
    run_job(job, "plain-shards.h5", "--shard", "1/2", "--force")
    run_halotile("join", "plain-shards.h5")
    assert_same_dataset("plain-shards.h5", "plain")


@pytest.mark.parametrize("name", ["plain", "gzip"])
def test_journals_of_both_versions_are_resumed_together(name):
    extract_archive("0.2.0")
    relocate_version_1_work(name)
    output = f"{name}-killed.h5"
    kill_at_call(*JOBS[name].split(), output, at=1, calls="rename")
    report = run_job(JOBS[name], output)
    assert report["cells_resumed"] == report["cells"]
    assert "missing_out" not in report  # version 1 did not count them
    assert_same_dataset(output, name)


@pytest.mark.parametrize("name", REINTERPRETED)
def test_work_under_old_reading_is_restarted(name):
    extract_archive("0.2.0")
    relocate_version_1_work(name)
    report = run_job(JOBS[name], f"{name}-killed.h5")
    assert report["cells_resumed"] == 0
    assert "reading has changed" in report["restart_reason"]
    run_job(JOBS[name], "expected.h5")
    actual, expected, old = (
        load_array(file, get_dataset_path(name)).tobytes()
        for file in (f"{name}-killed.h5", "expected.h5", f"{name}.h5")
    )
    assert actual == expected != old


@pytest.mark.parametrize("name", REINTERPRETED)
def test_shard_under_old_reading_is_not_joined_with_new_shard(name):
    extract_archive("0.2.0")
    relocate_version_1_work(name)
    output = f"{name}-shards.h5"
    assert "--force" in run_refused(*JOBS[name].split(), output, "--shard", "1/2", status=1)
    run_job(JOBS[name], output, "--shard", "1/2", "--force")
    assert "shard 0 of 2 is from another version" in run_refused("join", output, status=1)


def test_shard_of_version_1_virtual_output_is_not_replaced():
    extract_archive("0.2.0")
    arguments = ("filter", "--box", 5, "in.h5", "virtual.h5", "--shard", "0/2", "--force")
    assert "virtual output virtual.h5" in run_refused(*arguments, status=1)
