"""The recipe that an output stores: its paths, its recorded reading, and version 1."""

import json
import os
import shutil
import tempfile
from pathlib import Path

import h5py
import numpy as np
import pytest
from harness import run_halotile, run_refused, save_array
from scipy import ndimage

COUNTS = np.random.default_rng(0).integers(20, 120, (7, 9)).astype("int16")


def read_attribute(path, node, name):
    with h5py.File(path) as file:
        value = file[node].attrs[name]
    return (bytes(value) if isinstance(value, bytes) else value.encode()).decode()


def read_recipe(path="out.h5"):
    return json.loads(read_attribute(path, "data", "halotile_recipe"))


def write_recipe(recipe, path="out.h5"):
    with h5py.File(path, "a") as file:
        file["data"].attrs["halotile_recipe"] = json.dumps(recipe)


def create_project():
    for directory in "project/raw", "project/results", "elsewhere/deep":
        Path(directory).mkdir(parents=True)
    save_array("project/raw/in.h5", COUNTS)
    np.savetxt("project/raw/mask.txt", np.ones((3, 3)))
    source, mask = (Path("project/raw", name).absolute() for name in ("in.h5", "mask.txt"))
    run_halotile("filter", source, Path("project/results/out.h5").absolute(), "--mask", mask)


def test_output_holds_no_absolute_path(tmp_path):
    create_project()
    assert os.fsencode(tmp_path.name) not in Path("project/results/out.h5").read_bytes()
    assert read_recipe("project/results/out.h5")["inputs"][0]["file"] == "../raw/in.h5"
    assert " ../raw/in.h5:/data --mask" in read_attribute("project/results/out.h5", "/", "history")


def test_input_that_shares_only_root_is_found_without_its_path(tmp_path):
    other_root = "/var/tmp" if tmp_path.resolve().parts[1] != "var" else "/tmp"
    with tempfile.TemporaryDirectory(prefix="private-", dir=other_root) as directory:
        source = save_array(Path(directory, "same-name.h5"), COUNTS)
        run_halotile("filter", source, "same-name.h5", "--box", 3, "--shard", "0/1")
        stored = Path("same-name.h5.shard-0-of-1").read_bytes()
        run_halotile("join", "same-name.h5")
        assert b"private-" not in stored + Path("same-name.h5").read_bytes()
        assert read_recipe("same-name.h5")["inputs"][0]["file"] == "same-name.h5"
        run_halotile("verify", "same-name.h5")
        os.remove(source)
        assert "is gone" in run_refused("verify", "same-name.h5", status=1)


def test_recipe_is_independent_of_path_spelling(monkeypatch):
    create_project()
    Path("link").symlink_to("project/raw")
    monkeypatch.chdir("elsewhere")
    output = "../project/raw/../results/again.h5"
    run_halotile("filter", "../link/./in.h5:/data", output, "--mask", "../link/mask.txt")
    assert read_recipe(output) == read_recipe("../project/results/out.h5")


def test_verify_finds_input_after_common_directory_moves():
    create_project()
    os.rename("project", "elsewhere/deep/renamed")
    run_halotile("verify", "elsewhere/deep/renamed/results/out.h5")
    os.rename("elsewhere/deep/renamed/results/out.h5", "elsewhere/deep/renamed/out.h5")
    run_halotile("verify", "elsewhere/deep/renamed/out.h5")


def test_verify_finds_input_in_working_directory(monkeypatch):
    create_project()
    os.rename("project/results/out.h5", "elsewhere/out.h5")
    monkeypatch.chdir("project/raw")
    run_halotile("verify", "../../elsewhere/out.h5")


def test_input_path_locates_moved_input():
    create_project()
    os.rename("project/results/out.h5", "elsewhere/out.h5")
    assert "--input-path" in run_refused("verify", "elsewhere/out.h5", status=1)
    for directory in "project", "project/raw":
        run_halotile(
            "verify", "elsewhere/out.h5", "--input-path", "elsewhere", "--input-path", directory
        )
    os.rename("project/raw/in.h5", "renamed.h5")
    run_halotile("verify", "elsewhere/out.h5", "--input-path", "renamed.h5")
    assert "absent" in run_refused("verify", "elsewhere/out.h5", "--input-path", "absent", status=1)


def test_unused_input_path_is_refused():
    run_halotile("filter", save_array("in.h5", COUNTS), "out.h5", "--box", 3)
    for path in "absent.h5", save_array("other.h5", COUNTS + 1):
        assert path in run_refused("verify", "out.h5", "--input-path", path, status=1)
    run_halotile("generate", "random", "noise.h5", "--shape", "8x8")
    assert "no inputs" in run_refused("verify", "noise.h5", "--input-path", ".", status=2)


def test_input_path_rejects_other_content():
    create_project()
    shutil.copystat("project/raw/in.h5", save_array("other.h5", COUNTS + 1))
    os.remove("project/raw/in.h5")
    message = run_refused("verify", "project/results/out.h5", "--input-path", "other.h5", status=1)
    assert "other.h5 has changed" in message


@pytest.mark.parametrize("name", ["two\nlines", "tab\t\u2028\x85é", os.fsdecode(b"caf\xe9")])
def test_history_is_one_line_of_utf8(name):
    os.rename(save_array("in.h5", COUNTS), name)
    run_halotile("filter", name, "out.h5", "--box", "3\n")
    assert len(read_attribute("out.h5", "/", "history").splitlines()) == 1
    run_halotile("verify", "out.h5")


def test_verify_uses_recorded_reading():
    save_array(
        "in.h5", COUNTS, {"scale_factor": 0.5, "MissingValue": COUNTS[0, 0], "valid_max": 110}
    )
    run_halotile("filter", "in.h5", "out.h5", "--box", 3)
    recipe = read_recipe()
    reading = recipe["inputs"][0]["reading"]
    assert (reading["axes"], reading["packing"]) == ([0, 1], [0.5, 0])
    assert (reading["nodata"], reading["valid_range"][1]) == ([COUNTS[0, 0]], 110)
    for key, other_value in ("packing", [0.25, 0]), ("nodata", [1]), ("valid_range", [0, 100]):
        write_recipe(
            recipe | {"inputs": [recipe["inputs"][0] | {"reading": reading | {key: other_value}}]}
        )
        run_halotile("verify", "out.h5", "--verify", "all", status=3)
    write_recipe(recipe)
    run_halotile("verify", "out.h5", "--verify", "all")


@pytest.mark.parametrize(
    ("dtype", "nodata"), [("uint64", 2**64 - 2), ("int64", 1 - 2**63), ("float64", -np.inf)]
)
def test_recorded_nodata_is_exact(dtype, nodata):
    values = COUNTS.astype(dtype)
    values[2, 2], values[3, 3] = nodata, nodata + 1
    run_halotile("filter", save_array("in.h5", values), "out.h5", "--max", 3, "--nodata", nodata)
    run_halotile("verify", "out.h5", "--verify", "all")


@pytest.mark.parametrize(
    "change",
    [
        {"inputs": []},
        {"command": "julia"},
        {"steps": [{"name": "mask", "value": "in.h5"}]},
        {"steps": [{"name": "mask", "weights": [[1, 2], [3]]}]},
        {"options": {"edge": 3}},
        {"inputs": [{"file": "in.h5", "dataset": "/data", "stamp": "0"}]},
    ],
    ids=str,
)
def test_damaged_recipe_is_refused(change):
    run_halotile("filter", save_array("in.h5", COUNTS), "out.h5", "--box", 3)
    write_recipe(read_recipe() | change)
    assert "damaged" in run_refused("verify", "out.h5", status=1)


def test_later_version_is_refused():
    run_halotile("filter", save_array("in.h5", COUNTS), "out.h5", "--box", 3)
    write_recipe(read_recipe() | {"version": 3})
    assert "upgrade" in run_refused("verify", "out.h5", status=1)


CUBE = np.stack([COUNTS, COUNTS[::-1], COUNTS + 3], axis=-1).astype("uint8")
GAPPED = np.where(COUNTS[3, 4] == COUNTS, np.nan, COUNTS).astype("float32")
NEARLY_POSITIVE = np.array([[-1e-6, 1, 1], [1, 1, 1], [1, 1, 1]])
BOX = {"name": "box", "value": "3"}

# The input, its attributes, a step, the options, and the result under the defaults of version 1.
VERSION_1_JOBS = {
    "marker_spelling": (
        *(COUNTS, {"MissingValue": COUNTS[0, 0]}, BOX, {}),
        ndimage.uniform_filter(COUNTS.astype("float32"), 3),
    ),
    "last_two_axes": (
        *(CUBE, {"CLASS": np.bytes_("IMAGE")}, {"name": "max", "value": "3"}, {}),
        ndimage.maximum_filter(CUBE, (1, 3, 3)),
    ),
    "mean_of_classes": (
        *(COUNTS, {"flag_values": [1, 2]}, BOX, {}),
        ndimage.uniform_filter(COUNTS.astype("float32"), 3),
    ),
    "unpacked_integers": (
        *(COUNTS, {"scale_factor": 2.0}, {"name": "max", "value": "1"}, {"dtype": "int16"}),
        2 * COUNTS,
    ),
    "single_precision": (
        *(COUNTS, {"scale_factor": 1e-3, "add_offset": 6e6}, {"name": "max", "value": "1"}, {}),
        (COUNTS * 1e-3 + 6e6).astype("float32"),
    ),
    "ignored_options": (
        *(COUNTS, {}, {"name": "sobel", "value": "x"}),
        {"spacing": "30", "truncate": "2", "correlate": None, "fill-value": "5"},
        ndimage.sobel(COUNTS.astype("float32"), 1),
    ),
    "negative_weight": (
        *(GAPPED, {}, {"name": "mask", "weights": NEARLY_POSITIVE.tolist()}, {}),
        ndimage.convolve(GAPPED, NEARLY_POSITIVE),
    ),
}


@pytest.mark.parametrize("name", VERSION_1_JOBS)
def test_version_1_recipe_keeps_its_defaults(name):
    values, attributes, step, options, old_result = VERSION_1_JOBS[name]
    run_halotile("filter", save_array("in.h5", values, attributes), "new.h5", "--max", 1)
    entry = {"file": "/moved/away/in.h5", "dataset": "/data"}
    entry["stamp"] = read_recipe("new.h5")["inputs"][0]["stamp"]
    save_array("out.h5", old_result)
    write_recipe(
        {"version": 1, "command": "filter", "inputs": [entry], "steps": [step], "options": options}
    )
    run_halotile("verify", "out.h5", "--verify", "all")
