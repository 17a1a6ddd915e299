"""pip installs into a clean environment outside the checkout.

The wheel is made of the build under test. The git URL is compiled from scratch, for the CPU alone
and unoptimised unless HALOTILE_TEST_NVCC is set.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.ndimage
from harness import BUILD, ROOT, load_array, save_array

pytestmark = pytest.mark.skipif(not (ROOT / ".git").exists(), reason="not a git checkout")

WITH_NVCC = bool(os.environ.get("HALOTILE_TEST_NVCC"))
MAIN_JOB = """
import numpy, halotile, halotile.ndimage
halotile.filter_file("in.h5", "python.h5", "--gaussian 2")
numpy.save("array.npy", halotile.ndimage.gaussian_filter(numpy.load("in.npy"), 2))
print(halotile.__file__)
"""


def run_checked(*command, status=0, **variables):
    inherited = ("PYTHONPATH", "MAKEFLAGS", "HALOTILE_BUILD", "SANITIZE")
    environment = {name: value for name, value in os.environ.items() if name not in inherited}
    done = subprocess.run(
        command, env=environment | variables, capture_output=True, text=True, timeout=3600
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, changes included, as a repository of its own."""
    directory = tmp_path_factory.mktemp("repository")
    git = ["git", f"--git-dir={directory}/.git", "-c", "user.name=test", "-c", "user.email=test"]
    run_checked("git", "init", directory)
    run_checked(*git, "-C", ROOT, f"--work-tree={ROOT}", "add", "--all")
    run_checked(*git, f"--work-tree={ROOT}", "commit", "--no-gpg-sign", "--message=Test")
    run_checked("git", "-C", directory, "checkout", ".")
    return directory


def install_requirement(requirement, **variables):
    run_checked(sys.executable, "-m", "venv", "--without-pip", "venv")
    pip = [sys.executable, "-m", "pip", "--python", "venv/bin/python"]
    run_checked(*pip, "install", "--no-compile", requirement, **variables)


def check_main_job():
    image = np.random.default_rng(0).random((200, 300), np.float32)
    np.save("in.npy", image)
    save_array("in.h5", image)
    run_checked("venv/bin/halotile", "filter", "in.h5", "command.h5", "--gaussian", "2")
    package = Path(run_checked("venv/bin/python", "-c", MAIN_JOB).strip()).parent

    assert package.is_relative_to(Path("venv").resolve())
    assert (package / "py.typed").exists()
    assert Path("venv/bin/halotile").read_bytes().startswith(b"\x7fELF")
    expected = scipy.ndimage.gaussian_filter(image.astype(float), 2)
    np.testing.assert_allclose(load_array("command.h5"), expected, atol=1e-5)
    np.testing.assert_array_equal(load_array("python.h5"), load_array("command.h5"))
    np.testing.assert_array_equal(np.load("array.npy"), load_array("command.h5"))
    return package


def test_wheel(repository):
    names = "launcher", "python/halotile/halotile", "python/halotile/libhalotile.so.0"
    Path("python/halotile").mkdir(parents=True)
    for name in names:
        shutil.copy(BUILD / name, name)
    built = Path.cwd()
    keep = " ".join(f"--assume-old={built}/{name}" for name in names)
    pip = [sys.executable, "-m", "pip"]
    run_checked(
        *pip, "wheel", "--no-deps", repository, HALOTILE_BUILD=str(built), MAKE=f"make {keep}"
    )
    (wheel,) = built.glob("halotile-*-py3-none-linux_*.whl")
    install_requirement(wheel)
    check_main_job()
    assert "halotile" in run_checked("venv/bin/python", "-m", "halotile", "--version")

    hdf5plugin = pytest.importorskip("hdf5plugin")
    save_array("bzip2.h5", np.ones((20, 30)), **hdf5plugin.BZip2())
    command = "venv/bin/halotile", "filter", "bzip2.h5", "decoded.h5", "--max", "3"
    assert "hdf5plugin" in run_checked(*command, status=1, HDF5_PLUGIN_PATH=".")
    (site_packages,) = Path("venv/lib").glob("python*/site-packages")
    (site_packages / "hdf5plugin").symlink_to(Path(hdf5plugin.__file__).parent)
    run_checked(*command, HDF5_PLUGIN_PATH=".")
    assert (load_array("decoded.h5") == 1).all()

    run_checked(*pip, "install", "--no-deps", "--target", "a [directory]", wheel)
    assert "halotile" in run_checked("a [directory]/bin/halotile", "--version")


def test_git_url(repository):
    install_requirement(
        f"git+{repository.as_uri()}", **({} if WITH_NVCC else {"NVCC": "", "CFLAGS": "-O0"})
    )
    library = (check_main_job() / "libhalotile.so.0").read_bytes()
    assert (b".nv_fatbin" in library) == WITH_NVCC


def test_missing_headers_are_named(repository):
    pip = [sys.executable, "-m", "pip", "wheel", "--no-deps", repository]
    output = run_checked(*pip, status=1, PKG_CONFIG_LIBDIR=str(Path.cwd()), PKG_CONFIG_PATH="")
    assert "apt-get install" in output
    assert "libhdf5-dev" in output
