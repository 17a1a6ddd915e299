"""Files that other programs wrote, listed in manifest.tsv in the directory HALOTILE_CORPUS."""

import csv
import os
from pathlib import Path

import h5py
import hdf5plugin  # noqa: F401 (gives h5py the codecs)
import netCDF4
import numpy as np
import pytest
from reading import describe_datasets, get_read_error, read_values

CORPUS_DIRECTORY = os.environ.get("HALOTILE_CORPUS")
CORPUS = Path(CORPUS_DIRECTORY or "").resolve()


def list_manifest_rows():
    if not CORPUS_DIRECTORY:
        return [pytest.param(None, marks=pytest.mark.skip(reason="HALOTILE_CORPUS is not set"))]
    with (CORPUS / "manifest.tsv").open() as manifest:
        table = csv.DictReader(manifest, delimiter="\t")
        return [pytest.param(row, id=f"{row['file']}:{row['dataset']}") for row in table]


def read_expected_values(row):
    file, dataset = row["file"], row["dataset"]
    if file.endswith(".nc"):
        with netCDF4.Dataset(file) as opened:
            elements = opened[dataset.replace("_nc4_non_coord_", "")][...]
            return np.ma.filled(elements.astype("f8"), np.nan)
    with h5py.File(file) as opened:
        stored = opened[dataset][...]
        if "ODIM" in row["what"]:
            what = opened[dataset].parent["what"].attrs
            is_missing = np.isin(stored, [what["nodata"], what["undetect"]])
            return np.where(is_missing, np.nan, stored * what["gain"] + what["offset"])
        is_missing = "fill=" in row["what"] and stored == opened[dataset].fillvalue
        return np.where(is_missing, np.nan, stored.astype("f8"))


@pytest.mark.parametrize("row", list_manifest_rows())
def test_dataset_is_read_or_refused(row, monkeypatch):
    source = f"{CORPUS / row['file']}:{row['dataset']}"
    entry = describe_datasets(CORPUS / row["file"])[row["dataset"]]
    assert "x".join(map(str, entry["shape"])) == row["shape"]
    assert ("unreadable" in entry) == (row["expect"] == "refuse")
    if row["expect"] == "refuse":
        line = get_read_error(source)
        assert source in line and row["dtype"] in line.replace(source, "")
        return
    elements = read_values(source)
    monkeypatch.chdir(CORPUS)  # where h5py looks for external raw files
    # netCDF4 unpacks in float32.
    tolerance = 1e-6 if "scale_factor" in row["what"] else 0
    np.testing.assert_allclose(elements, read_expected_values(row), rtol=tolerance)
