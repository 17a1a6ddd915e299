"""Running the built command on small files."""

import functools
import json
import os
import subprocess
from pathlib import Path

import h5py

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("HALOTILE_BUILD", "build")
HALOTILE = BUILD / "halotile"


def run_halotile(*arguments, status=0, env=None):
    """Runs halotile and checks its exit status."""
    done = subprocess.run(
        [HALOTILE, *map(str, arguments)],
        capture_output=True,
        text=True,
        errors="replace",
        env={**os.environ, **(env or {})},
        timeout=300,
    )
    assert done.returncode == status, done.stderr
    return done


def run_refused(*arguments, status, env=None):
    """The one line that a failing run prints. It must leave no new file."""
    before = set(Path().rglob("*"))
    lines = run_halotile(*arguments, status=status, env=env).stderr.splitlines()
    assert len(lines) == 1, lines
    assert set(Path().rglob("*")) == before
    return lines[0]


def save_array(path, data, attrs=None, **storage):
    with h5py.File(path, "w") as file:
        file.create_dataset("data", data=data, **storage).attrs.update(attrs or {})
    return path


def load_array(path, dataset="data"):
    with h5py.File(path) as file:
        return file[dataset][...]


def filter_values(data, *arguments, attrs=None, env=None):
    save_array("in.h5", data, attrs)
    run_halotile("filter", "in.h5", "out.h5", "--force", "--no-sync", *arguments, env=env)
    return load_array("out.h5")


@functools.cache
def count_gpus():
    return len(json.loads(run_halotile("info", "--json").stdout)["gpus"])
