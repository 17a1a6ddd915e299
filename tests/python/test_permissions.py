"""The permissions of outputs, shards and work files."""

import errno
import os
import stat
import struct
from pathlib import Path

import numpy as np
import pytest
from faults import kill_at_call, make_fault_env, pause_at_call
from harness import run_halotile, save_array

FILTER = ("filter", "in.h5", "out.h5", "--box", 3, "--no-sync", "--force")
ACCESS_ACL, DEFAULT_ACL = "system.posix_acl_access", "system.posix_acl_default"
OTHER_ID = 12345
# Linux's encoding: version 2, then (tag, permissions, id) for the owner, one named user, the owning
# group, the mask and others.
ACL_ENTRIES = [(1, 6, -1), (2, 4, OTHER_ID), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
ACL = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in ACL_ENTRIES)


@pytest.fixture(autouse=True)
def save_input(enter_temporary_directory):
    save_array("in.h5", np.ones((40, 30), np.float32))
    old_umask = os.umask(0o022)
    yield
    os.umask(old_umask)


def get_mode(path):
    return stat.S_IMODE(os.stat(path).st_mode)


def create_old_output(mode):
    os.chmod(save_array("out.h5", [1, 2]), mode)


def set_acl(path, name):
    try:
        os.setxattr(path, name, ACL)
    except OSError as error:
        pytest.skip(f"cannot set a POSIX ACL: {error}")


def change_group(path):
    group_id = min(set(os.getgroups()) - {os.stat(path).st_gid}, default=OTHER_ID)
    try:
        os.chown(path, -1, group_id)
    except OSError:
        pytest.skip("needs root or a supplementary group")
    return group_id


def write_output(method):
    if method == "filter":
        run_halotile(*FILTER)
        return
    for shard in "0/2", "1/2":
        run_halotile(*FILTER, "--shard", shard)
    run_halotile(*method.split(), "out.h5", "--force")


with_each_method = pytest.mark.parametrize("method", ["filter", "join", "join --virtual"])


@with_each_method
def test_new_output_follows_umask(method):
    os.umask(0o027)
    write_output(method)
    assert {get_mode(path) for path in Path().glob("out.h5*")} == {0o640}


@with_each_method
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_replacement_keeps_mode(method, mode):
    create_old_output(mode)
    write_output(method)
    assert {get_mode(path) for path in Path().glob("out.h5*")} == {mode}


@with_each_method
def test_replacement_keeps_group_and_acl(method):
    create_old_output(0o640)
    group_id = change_group("out.h5")
    set_acl("out.h5", ACCESS_ACL)
    write_output(method)
    for path in Path().glob("out.h5*"):
        assert (path.stat().st_gid, os.getxattr(path, ACCESS_ACL)) == (group_id, ACL)


@pytest.mark.parametrize(("mode", "expected"), [(0o640, 0o600), (0o604, 0o600), (0o664, 0o644)])
def test_access_does_not_pass_to_another_group(mode, expected):
    create_old_output(mode)
    group_id = change_group("out.h5")
    run_halotile(*FILTER, env=make_fault_env(errno.EPERM, 0, "fchown"))
    assert os.stat("out.h5").st_gid != group_id
    assert get_mode("out.h5") == expected


def test_replacement_does_not_inherit_default_acl():
    create_old_output(0o640)
    set_acl(".", DEFAULT_ACL)
    run_halotile(*FILTER)
    assert ACCESS_ACL not in os.listxattr("out.h5")
    assert get_mode("out.h5") == 0o640


def assert_work_is_private():
    (directory,) = Path().glob("*.halotile-work")
    assert get_mode(directory) == 0o700
    return {get_mode(path) for path in directory.iterdir()}


@pytest.mark.parametrize("options", [(), ("--shard", "0/2")])
@pytest.mark.parametrize("call", ["pwrite", "fallocate", "rename"])
def test_work_files_are_private_from_creation(options, call):
    create_old_output(0o600)
    kill_at_call(*FILTER, *options, at=1, calls=call)
    assert assert_work_is_private() == {0o600}


def test_existing_work_directory_becomes_private():
    kill_at_call(*FILTER, at=1, calls="rename")
    create_old_output(0o600)
    kill_at_call(*FILTER, at=1, calls="rename")
    assert_work_is_private()


def test_mode_changed_during_run_is_kept():
    create_old_output(0o644)
    with pause_at_call(*FILTER, at=1, calls="fallocate") as paused:
        os.chmod("out.h5", 0o600)
        paused.finish()
    assert get_mode("out.h5") == 0o600


def test_output_keeps_mode_of_file_removed_before_resume():
    create_old_output(0o640)
    kill_at_call(*FILTER, at=1, calls="rename")
    os.remove("out.h5")
    run_halotile(*FILTER)
    assert get_mode("out.h5") == 0o640
