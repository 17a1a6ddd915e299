"""The version 1 B-tree has no checksum. Its corruption must not read as unwritten chunks."""

import itertools
import re
import struct
from pathlib import Path

import h5py
import numpy as np
import pytest
from harness import load_array, run_halotile, run_refused, save_array
from numpy.testing import assert_array_equal
from reading import get_read_error, read_values

ARRAY = np.random.default_rng(0).integers(1, 99, (40, 50)).astype("i2")
# A node of a 2-D dataset has a header, then entries of size, mask, 3 coordinates and an address.
HEADER_BYTES, ENTRY_BYTES = 24, 40
FIELDS = {"size": (0, "<I"), "row": (8, "<Q"), "col": (16, "<Q"), "byte": (24, "<Q")}
FIELDS |= {"address": (32, "<Q"), "type": (-20, "B"), "level": (-19, "B"), "count": (-18, "<H")}


def save_indexed(path, array=ARRAY, chunks=(10, 10), **storage):
    with h5py.File(path, "w", libver=("earliest", "v108")) as file:
        file.create_dataset("data", data=array, chunks=chunks, **storage)
    return path


def add_to_field(path, field, increment, entry_index=0, level=0, node_index=0):
    content = bytearray(Path(path).read_bytes())
    nodes = [match.start() for match in re.finditer(b"TREE\x01" + bytes([level]), content)]
    field_offset, layout = FIELDS[field]
    offset = nodes[node_index] + HEADER_BYTES + entry_index * ENTRY_BYTES + field_offset
    struct.pack_into(
        layout, content, offset, struct.unpack_from(layout, content, offset)[0] + increment
    )
    Path(path).write_bytes(content)


def assert_index_rejected(message, path="in.h5"):
    assert path in message and "chunk index is corrupt" in message, message


@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize(
    ("field", "increment", "entry_index"),
    [
        ("row", 8192, 8),
        ("col", 10, 8),  # equal to the next key
        ("col", 10, 4),  # still in order, but outside the shape
        ("col", 1, 8),
        ("byte", 2, 8),
        ("row", -10, 20),  # the final key
        ("address", 16, 8),
        ("address", -16, 8),
        ("address", 1 << 40, 8),
        ("count", -1, 0),
        ("count", -20, 0),
        ("count", 1, 0),
        ("count", 4096, 0),
        ("type", -1, 0),
        ("level", 1, 0),
    ],
)
def test_corrupt_field_is_rejected(field, increment, entry_index, compression):
    add_to_field(save_indexed("in.h5", compression=compression), field, increment, entry_index)
    assert_index_rejected(get_read_error("in.h5"))


@pytest.mark.parametrize(
    ("field", "increment", "entry_index", "level", "node_index"),
    [("count", -1, 0, 1, 0), ("count", -1, 0, 0, 1), ("col", 2, 1, 1, 0), ("col", -2, 1, 1, 0)],
)
def test_corrupt_sparse_tree_of_two_levels(field, increment, entry_index, level, node_index):
    save_indexed("in.h5", chunks=(2, 2), maxshape=(None, 50))
    with h5py.File("in.h5", "r+") as file:
        file["data"].resize(80, axis=0)
    assert_array_equal(read_values("in.h5"), np.vstack([ARRAY, 0 * ARRAY]))
    add_to_field("in.h5", field, increment, entry_index, level, node_index)
    assert_index_rejected(get_read_error("in.h5"))


@pytest.mark.parametrize(("offset", "byte_count"), [(5, 1), (5, 512), (6, 2), (6, 512)])
def test_zeroed_level_or_count_of_root_is_rejected(offset, byte_count):
    """The root would become a leaf with nodes for chunks, or an empty tree."""
    content = bytearray(Path(save_indexed("in.h5", chunks=(2, 2))).read_bytes())
    start = content.index(b"TREE\x01\x01") + offset
    content[start : start + byte_count] = bytes(byte_count)
    Path("in.h5").write_bytes(content)
    assert_index_rejected(get_read_error("in.h5"))


def test_corrupt_element_size_in_layout_message():
    save_indexed("in.h5", ARRAY[:20, :20], compression="gzip")
    content = Path("in.h5").read_bytes()
    Path("in.h5").write_bytes(
        content.replace(struct.pack("<3I", 10, 10, 2), struct.pack("<3I", 10, 10, 6))
    )
    assert "in.h5" in get_read_error("in.h5")


def test_corrupt_shape_adds_no_fill_values():
    content = Path(save_indexed("in.h5")).read_bytes()
    shapes = (struct.pack("<4Q", rows, 50, 40, 50) for rows in (40, 104))
    Path("in.h5").write_bytes(content.replace(*shapes))
    assert "in.h5" in get_read_error("in.h5")


@pytest.mark.parametrize("dtype", ["i2", np.longdouble], ids=["direct", "through_libhdf5"])
@pytest.mark.parametrize("use", ["source", "link", "mask", "coordinate", "sum", "preview"])
def test_corrupt_index_is_rejected_in_every_use(use, dtype):
    add_to_field(save_indexed("bad.h5", ARRAY.astype(dtype)), "count", -1)
    layout = h5py.VirtualLayout(ARRAY.shape, "i2")
    layout[...] = h5py.VirtualSource("bad.h5", "data", ARRAY.shape)
    with h5py.File(save_array("in.h5", ARRAY), "r+") as file:
        file.create_virtual_dataset("virtual", layout)
        file["link"] = h5py.ExternalLink("bad.h5", "data")
        file.create_dataset("located", data=ARRAY).attrs["coordinates"] = "link"
    command = {
        "source": "filter in.h5:/virtual out.h5 --max 1 --verify 0",
        "link": "filter in.h5:/link out.h5 --max 1 --verify 0",
        "mask": "filter in.h5:/data out.h5 --mask bad.h5:/data",
        "coordinate": "filter in.h5:/located out.h5 --max 1",
        "sum": "sum in.h5:/data bad.h5 out.h5",
        "preview": "preview bad.h5 out.png",
    }[use]
    assert_index_rejected(run_refused(*command.split(), status=1), ".h5:/")


def test_corrupt_index_of_large_coordinate_is_rejected():
    """A coordinate of this size is copied without decoding its chunks."""
    shape = (3000, 3000)
    with h5py.File("in.h5", "w", libver=("earliest", "v108")) as file:
        file.create_dataset("data", shape, "u1").attrs["coordinates"] = "lat"
        file.create_dataset("lat", shape, "f8", chunks=(10, 10))[:10, :50] = 1
    add_to_field("in.h5", "count", -1)
    assert_index_rejected(run_refused("filter", "in.h5:/data", "out.h5", "--max", 1, status=1))


@pytest.mark.parametrize("seed", range(6))
def test_sparse_dataset_after_random_writes_and_resizes(seed):
    """Shrinking deletes chunks, which leaves keys in the tree that describe none."""
    rng = np.random.default_rng(seed)
    rank = 1 + seed % 3
    max_length = (4000, 90, 24)[rank - 1]
    with h5py.File("in.h5", "w", libver=("earliest", "v108")) as file:
        dataset = file.create_dataset(
            "data", (max_length,) * rank, "i2", chunks=(2,) * rank, maxshape=(None,) * rank
        )
        for _ in range(12):
            starts = rng.integers(0, dataset.shape)
            dataset[tuple(map(slice, starts, rng.integers(starts, dataset.shape) + 1))] = 1 + seed
            file.flush()
            dataset.resize(rng.integers(max_length // 3, max_length, rank))
    assert_array_equal(read_values("in.h5", "--verify", "all"), load_array("in.h5"))


def test_dataset_emptied_by_resize_reads_as_fill():
    with h5py.File(save_indexed("in.h5", chunks=(2, 2), maxshape=(None, 50)), "r+") as file:
        file["data"].resize(0, axis=0)
        file["data"].resize(40, axis=0)
    assert_array_equal(read_values("in.h5"), 0 * ARRAY)


def test_chunks_in_random_order_between_other_data():
    """More ranges than the overlap check holds at once, none adjacent to another."""
    shape = (260, 260)
    origins = list(itertools.product(*map(range, shape)))
    np.random.default_rng(0).shuffle(origins)
    with h5py.File("in.h5", "w", libver=("earliest", "v108")) as file:
        datasets = [file.create_dataset(name, shape, "u1", chunks=(1, 1)).id for name in "ab"]
        for origin, dataset in itertools.product(origins, datasets):
            dataset.write_direct_chunk(origin, bytes([sum(origin) % 256]))
    run_halotile("filter", "in.h5:/a", "out.h5:/data", "--max", 1, "--verify", 0)
    assert_array_equal(load_array("out.h5"), np.indices(shape).sum(axis=0) % 256)
