"""Virtual datasets, against what libhdf5 reads from them."""

import contextlib
import os
import resource
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np
import pytest
from harness import load_array, run_halotile, run_refused, save_array
from numpy import s_
from numpy.testing import assert_array_equal
from reading import get_read_error, read_values

UNLIMITED = h5py.h5s.UNLIMITED
FILL = 7
STORAGES = [
    {},
    {"chunks": True},
    {"chunks": True, "compression": "gzip"},
    {"chunks": True, **hdf5plugin.Bitshuffle()},
]


def make_noise(shape, seed=0, dtype="u2"):
    return np.random.default_rng(seed).integers(10, 60000, shape).astype(dtype)


def save_virtual(path, layout):
    with h5py.File(path, "w") as file:
        file.create_virtual_dataset("data", layout, fillvalue=FILL)
    return path


def assert_read_as_libhdf5_does(path, *options):
    actual = read_values(path, "--threads", 3, "--verify", "all", *options)
    expected = load_array(path)
    assert_array_equal(actual, np.where(expected == FILL, np.nan, expected))


# The shape, then for each source: its target selection, its shape, and its own selection.
MAPPINGS = {
    "frames with a gap": ((4, 30, 70), [(i, (30, 70), ...) for i in (0, 1, 3)]),
    "runs of frames": ((7, 9, 70), [(s_[:4], (4, 9, 70), ...), (s_[4:], (5, 9, 70), s_[1:4])]),
    "interleaved": ((7, 9, 70), [(s_[::2], (4, 9, 70), ...), (s_[1::2], (3, 9, 70), ...)]),
    "modules": (
        (3, 20, 150),
        [(s_[:, y : y + 9, x : x + 70], (3, 9, 70), ...) for y in (0, 11) for x in (0, 80)],
    ),
    "a middle axis": ((3, 2, 9, 70), [(s_[:, i], (3, 9, 70), ...) for i in (1, 0)]),
    "a scan as a grid": ((3, 4, 5, 70), [(..., (12, 5, 70), ...)]),
    "a grid as a scan": ((6, 5, 70), [(..., (3, 4, 5, 70), s_[:, 1:3])]),
    "a vector as a matrix": ((9, 70), [(..., (700,), s_[5:635])]),
    "short rows reshaped": ((40, 6), [(..., (60, 4), ...)]),
    "columns": ((30, 3), [(s_[:, i], (30,), ...) for i in range(3)]),
    "interleaved columns": ((9, 141), [(s_[:, ::2], (9, 71), ...), (s_[:, 1::2], (9, 70), ...)]),
    "strided source": ((300, 400), [(..., (900, 800), s_[::3, 1::2])]),
    "listed frames": ((5, 9, 70), [([0, 1, 4], (8, 9, 70), [2, 5, 6]), (2, (9, 70), ...)]),
    "blocks": (
        (20, 70),
        [(h5py.MultiBlockSlice(1, 5, 4, 3), (30, 70), h5py.MultiBlockSlice(0, 7, 3, 4))],
    ),
    "overlapping": ((20, 70), [(s_[:12], (12, 70), ...), (s_[6:], (14, 70), ...)]),
    "interleaved and overlapping": (
        (12, 70),
        [(s_[::2], (6, 70), ...), (s_[1::2], (6, 70), ...), (s_[2::2], (5, 70), ...)],
    ),
    "scalars": ((2, 2), [((0, 1), (), ()), ((1, 0), (), ())]),
}


@pytest.mark.parametrize("name", MAPPINGS)
def test_mappings(name):
    shape, sources = MAPPINGS[name]
    layout = h5py.VirtualLayout(shape, "u2")
    for variant, options in enumerate([(), ("--band-rows", 4), ("--axes", "-1,0")]):
        for i, (target, source_shape, selection) in enumerate(sources):
            storage = STORAGES[(i + variant + 1) % len(STORAGES)] if source_shape else {}
            save_array(f"{i}.h5", make_noise(source_shape, i), **storage)
            if variant == 0:
                source = h5py.VirtualSource(f"{i}.h5", "data", source_shape)
                layout[target] = source if selection in (..., ()) else source[selection]
        assert_read_as_libhdf5_does(save_virtual("in.h5", layout), *options)


def make_block_union(shape, rng):
    space = h5py.h5s.create_simple(shape)
    space.select_none()
    is_selected = np.zeros(shape, bool)
    for _ in range(rng.integers(2, 7)):
        start = rng.integers(0, shape)
        count = rng.integers(1, shape - start + 1)
        space.select_hyperslab(tuple(start), tuple(count), op=h5py.h5s.SELECT_OR)
        is_selected[tuple(map(slice, start, start + count))] = True
    return space, is_selected


@pytest.mark.parametrize("seed", range(8))
def test_union_of_blocks_on_either_side(seed):
    """From a stack, through a vector that is virtual too, to a stack of another shape."""
    rng = np.random.default_rng(seed)
    array = make_noise((5, 12, 14), seed)
    save_array("source.h5", array, **STORAGES[seed % 4])
    source_space, source_mask = make_block_union(array.shape, rng)
    target_space, target_mask = make_block_union((4, 2, 7, 9), rng)
    vector = h5py.h5s.create_simple((840,))
    with h5py.File("in.h5", "w") as file:

        def create_virtual(name, space, *source):
            creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
            creation.set_virtual(space, *source)
            h5py.h5d.create(file.id, name, h5py.h5t.STD_U16LE, space, creation)

        vector.select_hyperslab((0,), (source_mask.sum(),))
        create_virtual(b"vector", vector, b"source.h5", b"data", source_space)
        vector.select_hyperslab((0,), (target_mask.sum(),))
        create_virtual(b"data", target_space, b".", b"vector", vector)
    expected = np.zeros(target_mask.shape)
    expected[target_mask] = np.append(array[source_mask], np.zeros(840))[: target_mask.sum()]
    assert_array_equal(read_values("in.h5:/data", "--band-rows", 3, "--verify", "all"), expected)


def test_sources_of_other_dtypes_through_narrower_virtual_source():
    dtypes = ["u1", ">i2", "u4", "f2", "f8", np.longdouble]
    inner = h5py.VirtualLayout((len(dtypes) + 1, 400, 400), "i1")
    for i, dtype in enumerate(dtypes):
        save_array(
            f"{i}.h5",
            (make_noise((400, 400), i) / 1.5).astype("i4").astype(dtype),
            **STORAGES[i % 3],
        )
        inner[i] = h5py.VirtualSource(f"{i}.h5", "data", (400, 400))
    outer = h5py.VirtualLayout(inner.shape, "i4")
    outer[...] = h5py.VirtualSource(save_virtual("inner.h5", inner), "data", inner.shape)
    assert_read_as_libhdf5_does(save_virtual("in.h5", outer))


def test_unlimited_sources():
    layout = h5py.VirtualLayout((4, 5, 70), "u2", maxshape=(None, 5, 70))
    for i, frames in enumerate((5, 3)):
        save_array(f"{i}.h5", make_noise((frames, 5, 70), i), maxshape=(None, 5, 70))
        source = h5py.VirtualSource(f"{i}.h5", "data", (2, 5, 70), maxshape=(None, 5, 70))
        layout[i:UNLIMITED:2] = source[:UNLIMITED]
    assert_read_as_libhdf5_does(save_virtual("in.h5", layout))
    assert load_array("out.h5", "values").shape == (9, 5, 70)


def test_whole_source_that_has_grown():
    array = make_noise((6, 5, 70))
    layout = h5py.VirtualLayout((4, 5, 70), "u2")
    layout[...] = h5py.VirtualSource(save_array("source.h5", array), "data", layout.shape)
    assert_array_equal(read_values(save_virtual("in.h5", layout)), array[:4])


def test_numbered_series():
    array = make_noise((3, 4, 5))
    Path("100%").mkdir()
    for frame in range(3):
        save_array(f"100%/part{frame}.h5", array[frame])
    space = h5py.h5s.create_simple((0, 4, 5), (UNLIMITED, 4, 5))
    space.select_hyperslab((0, 0, 0), (UNLIMITED, 1, 1), block=(1, 4, 5))
    creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    creation.set_virtual(space, b"part%b.h5", b"data", h5py.h5s.create_simple((4, 5)))
    with h5py.File("100%/in.h5", "w") as file:
        h5py.h5d.create(file.id, b"data", h5py.h5t.STD_U16LE, space, creation)
    assert_array_equal(read_values("100%/in.h5"), array)
    command = "filter", "100%/in.h5", "100%/part2.h5", "--box", 1, "--force"
    assert "is an input" in run_refused(*command, status=2)
    os.remove("100%/part1.h5")
    line = get_read_error("100%/in.h5")
    assert "part1.h5" in line and "missing" in line


@contextlib.contextmanager
def limit_open_files():
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (64, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_unlimited_sources_beyond_descriptor_limit():
    layout = h5py.VirtualLayout((1, 70, 5), "u2", maxshape=(None, 70, 5))
    for i in range(70):
        save_array(f"{i}.h5", make_noise((1, 1, 5)), maxshape=(None, 1, 5))
        source = h5py.VirtualSource(f"{i}.h5", "data", (1, 1, 5), maxshape=(None, 1, 5))
        layout[:UNLIMITED, i : i + 1] = source[:UNLIMITED]
    save_virtual("in.h5", layout)
    with limit_open_files():
        assert "ulimit -n" in get_read_error("in.h5")


def test_sources_beyond_descriptor_limit():
    array = make_noise((150, 20, 30))
    layout = h5py.VirtualLayout(array.shape, array.dtype)
    for i, frame in enumerate(array):
        layout[i] = h5py.VirtualSource(
            save_array(f"{i}.h5", frame, **STORAGES[i % 3]), "data", (20, 30)
        )
    with h5py.File(save_virtual("in.h5", layout), "r+") as file:
        file.create_virtual_dataset("copy", layout)
        file["data"].attrs["coordinates"] = "copy"
    with limit_open_files():
        actual = read_values("in.h5", "--verify", "all", "--threads", 4, "--memory", "64M")
    assert_array_equal(actual, array)
    assert_array_equal(load_array("out.h5", "copy"), array)


def test_sources_under_a_prefix():
    array = make_noise((20, 30))
    layout = h5py.VirtualLayout(array.shape, array.dtype)
    layout[...] = h5py.VirtualSource("source.h5", "data", array.shape)
    Path("far").mkdir()
    save_array("far/source.h5", array)
    prefix = {"HDF5_VDS_PREFIX": f"absent:{os.path.abspath('far')}"}
    run_halotile("filter", save_virtual("in.h5", layout), "out.h5", "--max", 1, env=prefix)
    assert_array_equal(load_array("out.h5"), array)
