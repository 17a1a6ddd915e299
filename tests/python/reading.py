"""What halotile reads from a file, observed through an identity filter."""

import json

import h5py
from harness import run_halotile, run_refused

IDENTITY_OPTIONS = (
    "--gaussian",
    0,
    "--dtype",
    "float64",
    "--force",
    "--no-sync",
    "--devices",
    "cpu",
)


# Importing netCDF4 points this at its own plugins, which would replace the built-in codecs.
NO_PLUGINS = {"HDF5_PLUGIN_PATH": "absent"}


def read_values(source, *options, env=None):
    """The elements as float64, with NaN where they are missing."""
    run_halotile(
        "filter",
        source,
        "out.h5:/values",
        *IDENTITY_OPTIONS,
        *options,
        env=NO_PLUGINS | (env or {}),
    )
    with h5py.File("out.h5") as file:
        return file["values"][...]


def get_read_error(source, *options, status=1, env=None):
    return run_refused(
        "filter",
        source,
        "refused.h5",
        *IDENTITY_OPTIONS,
        *options,
        status=status,
        env=NO_PLUGINS | (env or {}),
    )


def get_selected_dataset(source):
    """The path of the dataset that an input name selects."""
    report = json.loads(
        run_halotile("filter", source, "out.h5", *IDENTITY_OPTIONS, "--dry-run", "--json").stdout
    )
    return report["inputs"][0]["dataset"]


def describe_datasets(file):
    datasets = json.loads(run_halotile("info", file, "--json").stdout)["datasets"]
    return {entry["path"]: entry for entry in datasets}
