"""Fixtures that every end-to-end test shares."""

import contextlib
import sys

import pytest
from harness import BUILD, count_gpus

# Before any test module imports netCDF4, whose Blosc plugin h5py would find first and cannot use.
with contextlib.suppress(ImportError):
    import hdf5plugin  # noqa: F401

sys.path.insert(0, str(BUILD / "python"))  # where make stages the package


@pytest.fixture(autouse=True)
def enter_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not count_gpus():
        pytest.skip("no GPU")
    return request.param
