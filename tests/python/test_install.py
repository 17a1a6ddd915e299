"""make install, uninstall and dist, and the demo."""

import os
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, ROOT, run_halotile
from PIL import Image

EXAMPLE = r"""
#include <halotile.h>
#include <stdio.h>

/* One of the library's inner names. */
int ht_record_error = 7;

int main(void)
{
    float cells[] = {0, 0, 9, 0, 0}, smooth[5];
    const int64_t shape[] = {5};
    struct halotile_array source = {cells, HALOTILE_FLOAT32, 1, shape, NULL, 0, NULL};
    struct halotile_array target = {smooth, HALOTILE_FLOAT32, 1, shape, NULL, 0, NULL};
    halotile_job *job = halotile_new();
    halotile_set(job, "box", "3");
    int status = halotile_filter_array(job, &source, &target);
    for (int i = 0; i < 5; i++)
        printf("%g ", smooth[i]);
    halotile_free(job);
    return status;
}
"""


def run_checked(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=900, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def run_make(target, stage, *variables):
    """Uses the build as it is, whatever flags it was made with."""
    cuda = [] if b"HT_HAVE_CUDA" in (BUILD / "c.flags").read_bytes() else ["NVCC="]
    mpi = [] if (BUILD / "halotile-mpi").exists() else ["MPICC="]
    directories = [f"BUILD={os.environ.get('HALOTILE_BUILD', 'build')}", f"STAGE={stage}"]
    return run_checked(
        "make", "-C", ROOT, "--old-file=FORCE", target, *directories, *cuda, *mpi, *variables
    )


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    if b"-fsanitize" in (BUILD / "c.flags").read_bytes():
        pytest.skip("a sanitized build is not for installing")
    directory = tmp_path_factory.mktemp("prefix")
    run_make("install", directory / "generated", f"PREFIX={directory}")
    return directory


@pytest.mark.parametrize(
    "flags",
    [
        "$(pkg-config --cflags --libs halotile)",
        "$(pkg-config --static --cflags --libs halotile | sed s/-lhalotile/-l:libhalotile.a/)",
    ],
    ids=["shared", "static"],
)
def test_a_c_program_builds_through_pkg_config(prefix, flags):
    Path("example.c").write_text(EXAMPLE)
    env = {**os.environ, "PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig"}
    run_checked("bash", "-c", f"cc -std=c99 -Wall -Werror example.c {flags} -o example", env=env)
    assert run_checked("./example", env={**env, "LD_LIBRARY_PATH": f"{prefix}/lib"}) == "0 3 3 3 0 "
    assert ("libhalotile.so.0" in run_checked("readelf", "-d", "example")) == (
        "--static" not in flags
    )


@pytest.mark.parametrize(("library", "option"), [("libhalotile.so", "-D"), ("libhalotile.a", "-g")])
def test_only_prefixed_names_are_exported(prefix, library, option):
    names = run_checked("nm", option, "--defined-only", "-j", prefix / "lib" / library).split()
    assert "halotile_filter_file" in names
    assert [name for name in names if not name.startswith("halotile_")] == []


def test_the_installed_command_and_its_help_files(prefix):
    assert run_checked(prefix / "bin/halotile", "--version") == run_halotile("--version").stdout
    assert (prefix / "share/man/man1/halotile-mpi.1").read_text() == run_halotile(
        "--help=man"
    ).stdout
    completion = prefix / "share/bash-completion/completions/halotile"
    assert completion.read_text() == run_halotile("--help=bash").stdout


def test_uninstall_removes_every_staged_file(prefix, tmp_path):
    root = tmp_path / "a package"
    run_make("install", prefix / "generated", "PREFIX=/opt/h", f"DESTDIR={root}")
    assert (root / "opt/h/lib/pkgconfig/halotile.pc").read_text().startswith("prefix=/opt/h\n")
    run_make("uninstall", prefix / "generated", "PREFIX=/opt/h", f"DESTDIR={root}")
    assert [path for path in root.rglob("*") if not path.is_dir()] == []


def test_the_source_archive_builds(tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("make dist needs a git checkout")
    run_checked("make", "-C", ROOT, "dist", f"BUILD={tmp_path}")
    (archive,) = tmp_path.glob("*.tar.gz")
    run_checked("tar", "xf", archive)
    source = tmp_path / archive.name.removesuffix(".tar.gz")
    compiler = tmp_path / "quick-cc"
    compiler.write_text('#!/bin/sh\nexec cc "$@" -O0 -g0\n')
    compiler.chmod(0o755)
    quick = ["NVCC=", "MPICC=", "BUILD=build", "WERROR=", f"CC={compiler}"]
    run_checked("make", "-C", source, "-j2", *quick)
    program = source / "build/halotile"
    assert run_checked(program, "--version").split() == source.name.split("-")
    run_checked(program, "generate", "random", "noise.h5", "--shape", "20x30")


def test_demo_writes_two_images_and_can_be_rerun():
    Path("halotile").symlink_to(BUILD / "halotile")
    for _ in range(2):
        run_checked(ROOT / "scripts/demo.sh", ".")
    for name in ("demo-before.png", "demo-after.png"):
        with Image.open(name) as image:
            assert image.width > 440 and image.height > 330
            assert len(image.getcolors()) > 100
