"""Inputs that a writer still has open, or whose damage crashes or hangs libhdf5."""

import shutil
import struct
from pathlib import Path

import h5py
import numpy as np
import pytest
from harness import load_array, run_halotile, run_refused

FILTER = ["filter", "in.h5", "out.h5", "--max", "1"]


@pytest.mark.parametrize("reader_locking", ["TRUE", "FALSE"])
@pytest.mark.parametrize("writer_locks", [True, False])
@pytest.mark.parametrize("version", ["earliest", "v108", "v110"])
def test_input_with_live_writer_is_refused(version, writer_locks, reader_locking):
    environment = {"HDF5_USE_FILE_LOCKING": reader_locking}
    options = {"libver": (version, "v110"), "locking": writer_locks, "userblock_size": 1024}
    with h5py.File("in.h5", "w", **options) as file:
        file.create_dataset("data", (8, 8), "f4", chunks=(2, 8))[:4] = 1
        file.flush()
        assert "in.h5 is open for writing" in run_refused(*FILTER, status=1, env=environment)
        file["data"][4:] = 1
    run_halotile(*FILTER, env=environment)
    assert (load_array("out.h5") == 1).all()


def test_linked_file_with_live_writer_is_refused():
    with h5py.File("in.h5", "w") as file:
        file["data"] = h5py.ExternalLink("live.h5", "/data")
    with h5py.File("live.h5", "w", locking=False) as file:
        file.create_dataset("data", (8, 8), "f4", chunks=(2, 8))[:4] = 1
        file.flush()
        message = run_refused("filter", "in.h5:/data", *FILTER[2:], status=1)
    assert "live.h5 is open for writing" in message


def copy_while_open(version):
    """Leaves in.h5 as a writer that was killed after a flush leaves it."""
    with h5py.File("live.h5", "w", libver=(version, "v110")) as file:
        file["data"] = np.ones((8, 8))
        file.flush()
        shutil.copyfile("live.h5", "in.h5")


def test_flushed_file_of_dead_writer_is_read():
    copy_while_open("earliest")
    run_halotile(*FILTER)
    assert (load_array("out.h5") == 1).all()


def test_file_that_libhdf5_marks_as_open_names_the_remedy():
    copy_while_open("v110")
    message = run_refused(*FILTER, status=1)
    assert "SWMR" in message
    assert "only if that writer has died" in message


def write_file_with_global_heap():
    """Returns the bytes of a file with one variable-length string, and the offset of its heap."""
    with h5py.File("in.h5", "w", libver="earliest") as file:
        file.create_dataset("data", data=np.ones((8, 8))).attrs["units"] = "m"
    content = bytearray(Path("in.h5").read_bytes())
    return content, content.index(b"GCOL")


def test_heap_object_of_huge_size_gives_one_line():
    """libhdf5 1.10 copies the stated size, and crashes."""
    content, heap_offset = write_file_with_global_heap()
    struct.pack_into("<Q", content, heap_offset + 24, 1 << 40)
    Path("in.h5").write_bytes(content)
    assert "in.h5" in run_refused(*FILTER, status=1)


def test_heap_entry_of_zero_size_gives_one_line():
    """libhdf5 1.10 never advances past the entry, and loops forever."""
    content, heap_offset = write_file_with_global_heap()
    content[heap_offset + 16 : heap_offset + 32] = bytes(16)
    Path("in.h5").write_bytes(content)
    assert "in.h5" in run_refused(*FILTER, status=1)
