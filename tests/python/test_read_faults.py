"""Corrupt and unsupported files: one line that names the file and the cause, and no output."""

import functools
import os
import struct
import subprocess
import zlib
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np
import pytest
from harness import load_array, run_halotile, run_refused, save_array
from reading import get_read_error, read_values

ARRAY = np.random.default_rng(0).integers(0, 99, (20, 30)).astype("f4")
GZIP = {"chunks": (10, 10), "compression": "gzip"}
CODECS = {
    "gzip": {"compression": "gzip"},
    "LZF": {"compression": "lzf"},
    "zstd": hdf5plugin.Zstd(),
    "LZ4": hdf5plugin.LZ4(),
    "Blosc": hdf5plugin.Blosc(),
    "bitshuffle": hdf5plugin.Bitshuffle(),
}


def assert_rejected(source, *causes):
    line = get_read_error(source)
    assert all(text in line for text in (source, *causes)), line


def rewrite_chunk(path, change):
    """Replaces the chunk at [10,20]."""
    with h5py.File(path, "r+") as file:
        mask, stored = file["data"].id.read_direct_chunk((10, 20))
        assert mask == 0
        file["data"].id.write_direct_chunk((10, 20), change(stored))


def save_virtual(path, *sources, dataset="data"):
    layout = h5py.VirtualLayout((len(sources), *ARRAY.shape), ARRAY.dtype)
    for frame, source in enumerate(sources):
        layout[frame] = h5py.VirtualSource(source, dataset, ARRAY.shape)
    with h5py.File(path, "w") as file:
        file.create_virtual_dataset("data", layout)
    return path


def test_path_that_is_not_an_hdf5_file():
    Path("text.h5").write_text("1 2 3\n" * 500)
    Path("empty.h5").touch()
    Path("subdir").mkdir()
    os.mkfifo("pipe")
    assert_rejected("absent.h5", "No such file")
    assert_rejected("text.h5", "not an HDF5 file")
    assert_rejected("empty.h5", "not an HDF5 file")
    assert_rejected("subdir", "directory")
    assert_rejected("pipe", "not a regular file")


@pytest.mark.parametrize("storage", [{}, GZIP])
def test_truncated_file(storage):
    os.truncate(save_array("in.h5", ARRAY, **storage), os.path.getsize("in.h5") - 1)
    assert_rejected("in.h5", "truncated")


def rewrite_layout(path, version=3, element_count=ARRAY.size):
    with h5py.File(path) as file:
        address = file["data"].id.get_offset()
    valid = struct.pack("<BBQQ", 3, 1, address, ARRAY.nbytes)  # 1 means contiguous
    changed = struct.pack("<BBQQ", version, 1, address, element_count * ARRAY.itemsize)
    Path(path).write_bytes(Path(path).read_bytes().replace(valid, changed))


def test_storage_that_is_smaller_than_the_dataset():
    rewrite_layout(save_array("in.h5", ARRAY), element_count=100)
    assert_rejected("in.h5:/data", "corrupt")


def test_unreadable_dataset_is_not_skipped_for_another():
    with h5py.File(save_array("in.h5", ARRAY), "r+") as file:
        file["mask"] = ARRAY > 50
    rewrite_layout("in.h5", version=99)
    assert "/data, /mask" in get_read_error("in.h5", status=2)
    assert_rejected("in.h5:/data", "newer HDF5")


def test_file_open_for_writing():
    with h5py.File(save_array("in.h5", ARRAY), "r+"):
        assert_rejected("in.h5", "open for writing")


def test_link_target_open_for_writing_without_hdf5_locking():
    with h5py.File("link.h5", "w") as file:
        file["data"] = h5py.ExternalLink(save_array("target.h5", ARRAY), "/data")
    with h5py.File("target.h5", "r+", locking=True):
        line = get_read_error("link.h5", env={"HDF5_USE_FILE_LOCKING": "FALSE"})
    assert "target.h5" in line and "open for writing" in line


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.full((2, 2), b"text"), "strings"),
        (np.zeros((2, 2), "f4,i4"), "compound"),
        (np.zeros((2, 2), "c8"), "complex"),
        (np.zeros((0, 3)), "empty"),
        (np.float32(1), "scalar"),
        (h5py.Empty("f4"), "no axes"),
    ],
)
def test_dataset_that_is_not_a_numeric_array(array, cause):
    assert_rejected(save_array("in.h5", array), cause)


@pytest.mark.parametrize("codec", CODECS)
def test_corrupt_chunk(codec):
    save_array("in.h5", ARRAY // 50, chunks=(10, 10), **CODECS[codec])
    rewrite_chunk("in.h5", lambda stored: stored[:-2])
    assert_rejected("in.h5", "[10,20]", "corrupt" if codec != "LZF" else "chunk")


def test_wrong_checksum():
    save_array("in.h5", ARRAY, chunks=(10, 10), fletcher32=True)
    rewrite_chunk("in.h5", lambda stored: b"\1" + stored[1:])
    assert_rejected("in.h5", "[10,20]", "checksum")


@pytest.mark.parametrize("size", [0, 399, 401, 10**6])
def test_chunk_of_the_wrong_size(size):
    rewrite_chunk(save_array("in.h5", ARRAY, **GZIP), lambda _: zlib.compress(bytes(size)))
    assert_rejected("in.h5", "[10,20]", "wrong size")


def test_unknown_codec_in_dataset_or_virtual_source():
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("data", ARRAY.shape, "f4", compression=321, allow_unknown_filter=True)
    assert_rejected("in.h5", "321", "HDF5_PLUGIN_PATH")
    line = get_read_error(save_virtual("virtual.h5", "in.h5"))
    assert "in.h5" in line and "321" in line


def test_invalid_virtual_sources():
    save_array("good.h5", ARRAY)
    os.truncate(save_array("short.h5", ARRAY), 3000)
    assert_rejected(save_virtual("a.h5", "good.h5", "gone.h5"), "gone.h5", "file is missing")
    assert_rejected(save_virtual("b.h5", "good.h5", dataset="x"), "good.h5:x", "dataset is missing")
    assert_rejected(save_virtual("c.h5", "good.h5", "short.h5"), "short.h5", "truncated")
    assert_rejected(save_virtual("d.h5", "a.h5"), "gone.h5")
    assert_rejected(save_virtual("e.h5", "./e.h5"), "loop")


def test_nesting_limit_is_distinguished_from_a_loop():
    save_array("0.h5", ARRAY)
    for depth in range(1, 18):
        layout = h5py.VirtualLayout(ARRAY.shape, ARRAY.dtype)
        layout[...] = h5py.VirtualSource(f"{depth - 1}.h5", "data", ARRAY.shape)
        with h5py.File(f"{depth}.h5", "w") as file:
            file.create_virtual_dataset("data", layout)
    np.testing.assert_array_equal(read_values("16.h5"), ARRAY)
    line = get_read_error("17.h5")
    assert "nesting limit of 16" in line and "loop" not in line.split(" at ")[0]


@pytest.mark.parametrize("storage", [{}, GZIP])
def test_virtual_source_smaller_than_its_mapping(storage):
    layout = h5py.VirtualLayout(ARRAY.shape, ARRAY.dtype)
    layout[:] = h5py.VirtualSource(save_array("few.h5", ARRAY[:10], **storage), "data", (25, 30))[
        :20
    ]
    with h5py.File("in.h5", "w") as file:
        file.create_virtual_dataset("data", layout)
    assert_rejected("in.h5", "few.h5", "smaller")
    assert_rejected(save_virtual("whole.h5", "few.h5"), "few.h5", "smaller")


def test_virtual_source_of_another_shape():
    save_array("wide.h5", np.ones((20, 60), "f4"))
    assert_rejected(save_virtual("in.h5", "wide.h5"), "wide.h5", "another shape")


def test_corrupt_chunk_in_virtual_source():
    save_array("source.h5", ARRAY // 50, chunks=(10, 10), **CODECS["LZ4"])
    rewrite_chunk("source.h5", lambda stored: stored[:-2])
    assert_rejected(save_virtual("in.h5", "source.h5"), "source.h5", "[10,20]", "corrupt")


PLUGINS = {"HDF5_PLUGIN_PATH": hdf5plugin.PLUGIN_PATH}


def save_twelve_bits(path, array, chunks):
    narrow = h5py.h5t.STD_U16LE.copy()
    narrow.set_precision(12)
    creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    creation.set_chunk(chunks)
    creation.set_filter(h5py.h5z.FILTER_NBIT, h5py.h5z.FLAG_OPTIONAL)
    with h5py.File(path, "w") as file:
        h5py.h5d.create(file.id, b"data", narrow, h5py.h5s.create_simple(array.shape), creation)
        file["data"][...] = array


WRITERS = {
    "gzip": functools.partial(save_array, compression="gzip"),
    "szip": functools.partial(save_array, compression="szip"),
    "scale-offset and gzip": functools.partial(save_array, scaleoffset=1, compression="gzip"),
    "n-bit": save_twelve_bits,
    "plugin": functools.partial(save_array, **hdf5plugin.BZip2()),
    "long double": lambda path, array, chunks: save_array(
        path, array.astype(np.longdouble), chunks=chunks, compression="gzip"
    ),
}


def replace_chunk(path, writer=WRITERS["gzip"], rows=2):
    """Gives the chunk at [10,20] the bytes of a valid chunk with another row count."""
    writer("other.h5", np.resize(ARRAY, (rows, 10)), chunks=(rows, 10))
    with h5py.File("other.h5") as file:
        rewrite_chunk(path, lambda _: file["data"].id.read_direct_chunk((0, 0))[1])


@pytest.mark.parametrize("writer", WRITERS)
def test_short_chunk_with_each_codec_and_read_method(writer):
    WRITERS[writer]("in.h5", ARRAY, chunks=(10, 10))
    replace_chunk("in.h5", WRITERS[writer])
    save_array("plain.h5", ARRAY)
    for command in (
        ("filter", "in.h5", "out.h5", "--box", 3),
        ("filter", save_virtual("virtual.h5", "in.h5"), "out.h5", "--box", 3),
        ("filter", "plain.h5", "out.h5", "--mask", "in.h5:/data"),
        ("preview", "in.h5", "out.png"),
    ):
        line = run_refused(*command, status=1, env=PLUGINS)
        assert all(text in line for text in ("in.h5", "[10,20]", "wrong size")), line


@pytest.mark.parametrize("writer", ["gzip", "szip", "plugin"])
def test_long_chunk_in_virtual_source(writer):
    WRITERS[writer]("in.h5", ARRAY, chunks=(10, 10))
    replace_chunk("in.h5", WRITERS[writer], rows=11)
    assert "too large" in get_read_error(save_virtual("virtual.h5", "in.h5"), env=PLUGINS)


def test_truncated_szip_with_padded_lines():
    save_array("in.h5", ARRAY.astype("i2"), chunks=(10, 10), compression="szip")
    rewrite_chunk("in.h5", lambda stored: stored[:-20])
    assert_rejected("in.h5", "[10,20]", "szip data is corrupt")


def test_verify_finds_a_short_chunk_in_the_output():
    save_array("in.h5", ARRAY)
    run_halotile("filter", "in.h5", "out.h5", "--box", 3, "--compress", "gzip", "--chunks", "10x10")
    rewrite_chunk("out.h5", lambda _: zlib.compress(bytes(8)))
    line = run_refused("verify", "out.h5", "--verify", "all", status=1)
    assert all(text in line for text in ("out.h5", "[10,20]", "wrong size")), line


@pytest.mark.parametrize("dtype", ["f4", "S4", h5py.string_dtype()], ids=str)
@pytest.mark.parametrize("is_virtual", [False, True])
def test_short_chunk_in_coordinate(dtype, is_virtual):
    labels = ARRAY.astype("i4").astype("S4").astype(dtype)
    save_array("labels.h5", labels, **GZIP)
    layout = h5py.VirtualLayout(labels.shape, dtype)
    layout[...] = h5py.VirtualSource("labels.h5", "data", labels.shape)
    with h5py.File(save_array("in.h5", ARRAY, {"coordinates": "label"}), "r+") as file:
        if is_virtual:
            file.create_virtual_dataset("label", layout)
        else:
            file["label"] = h5py.ExternalLink("labels.h5", "data")
    read_values("in.h5:/data")
    np.testing.assert_array_equal(load_array("out.h5", "label"), labels)
    rewrite_chunk("labels.h5", lambda _: zlib.compress(bytes(16)))
    line = get_read_error("in.h5:/data")
    assert all(text in line for text in ("in.h5:/label", "[10,20]", "wrong size")), line


def test_invalid_external_files():
    save_array("in.h5", ARRAY, external="data.raw")
    os.truncate("data.raw", ARRAY.nbytes - 1)
    assert_rejected("in.h5", "data.raw", "truncated")
    os.remove("data.raw")
    assert_rejected("in.h5", "data.raw", "missing")
    with h5py.File("link.h5", "w") as file:
        file["data"] = h5py.ExternalLink("gone.h5", "/data")
    assert_rejected("link.h5", "gone.h5")


@pytest.mark.parametrize("errno", [524, 37])
def test_files_are_read_where_flock_fails(errno):
    source = Path(__file__).with_name("no_flock.c")
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", "no_flock.so"], check=True)
    env = {
        "LD_PRELOAD": os.path.abspath("no_flock.so"),
        "FLOCK_ERRNO": str(errno),
        "ASAN_OPTIONS": "verify_asan_link_order=0",
    }
    with h5py.File("link.h5", "w") as file:
        file["data"] = h5py.ExternalLink(save_array("in.h5", ARRAY, **GZIP), "/data")
    save_virtual("virtual.h5", "in.h5")
    for name in ("in.h5", "link.h5"):
        np.testing.assert_array_equal(read_values(name, env=env), ARRAY)
    np.testing.assert_array_equal(read_values("virtual.h5", env=env), [ARRAY])
