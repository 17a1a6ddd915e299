"""Every codec and layout, as other programs write them."""

import os
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np
import pytest
from harness import load_array, run_halotile, save_array
from numpy.testing import assert_array_equal
from reading import get_read_error, read_values

CODECS = {
    "gzip": {"compression": "gzip", "shuffle": True, "fletcher32": True},
    "lzf": {"compression": "lzf", "shuffle": True},
    "szip": {"compression": "szip"},
    "zstd": hdf5plugin.Zstd(),
    "lz4": hdf5plugin.LZ4(),
    "lz4 in blocks": hdf5plugin.LZ4(nbytes=1000),
    "blosc": hdf5plugin.Blosc(),
    "blosc zstd": hdf5plugin.Blosc("zstd", shuffle=hdf5plugin.Blosc.BITSHUFFLE),
    "bitshuffle": hdf5plugin.Bitshuffle(cname="none"),
    "bitshuffle lz4": hdf5plugin.Bitshuffle(),
    "bitshuffle zstd": hdf5plugin.Bitshuffle(nelems=40, cname="zstd"),
}


def make_counts(shape, dtype="u2"):
    """Full-width noise in the first half of the rows, and a compressible ramp in the second."""
    bits = min(8 * np.dtype(dtype).itemsize - 1, 15 if "f2" in dtype else 52)
    array = np.random.default_rng(1).integers(0, 2**bits, shape)
    array[shape[0] // 2 :] = np.arange(shape[-1]) % 100
    return array.astype(dtype)


@pytest.mark.parametrize("dtype", ["u1", ">i2", "f2", "<u4", ">f8"])
@pytest.mark.parametrize("codec", CODECS)
def test_codec(codec, dtype):
    array = make_counts((230, 310), dtype)
    save_array("in.h5", array, chunks=(101, 99), **CODECS[codec])
    assert_array_equal(read_values("in.h5", "--threads", 3, "--verify", "all"), array)


@pytest.mark.parametrize("codec", ["bitshuffle", "bitshuffle lz4", "bitshuffle zstd", "gzip"])
def test_thin_bands_of_one_large_chunk(codec):
    array = make_counts((1201, 1003), "u4")
    save_array("in.h5", array, chunks=array.shape, **CODECS[codec])
    assert_array_equal(read_values("in.h5", "--threads", 4, "--band-rows", 50), array)


def test_user_plugin():
    array = make_counts((40, 50))
    save_array("in.h5", array, chunks=(16, 16), **hdf5plugin.BZip2())
    plugins = {"HDF5_PLUGIN_PATH": hdf5plugin.PLUGIN_PATH}
    assert "HDF5_PLUGIN_PATH" in get_read_error("in.h5")
    assert_array_equal(read_values("in.h5", env=plugins), array)


@pytest.mark.parametrize("dtype", ["i1", "<u2", ">i4", "i8", "f4", ">f8"])
@pytest.mark.parametrize("fill", [None, 5])
def test_scale_offset(dtype, fill):
    """Chunks that are constant, full-width, and in between. HDF5 1.14.6 cannot read full-width
    chunks, and so cannot verify them."""
    array = make_counts((64, 50), dtype)
    array[:16] %= 23
    array[48:] = 9
    array[2, 3] = 5
    if "f" in dtype:
        array /= -7
    save_array("in.h5", array, chunks=(16, 33), scaleoffset=2 * ("f" in dtype), fillvalue=fill)
    # Under the CF convention the fill property is data, so its decoded value is compared too.
    assert_array_equal(
        read_values("in.h5", "--verify", 0, "--convention", "cf"), load_array("in.h5")
    )


@pytest.mark.parametrize(
    ("base", "precision", "offset"),
    [("STD_I8LE", 3, 2), ("STD_U16LE", 12, 0), ("STD_I32BE", 17, 9), ("STD_I64LE", 59, 1)],
)
@pytest.mark.parametrize("packed", [False, True])
def test_integers_of_fewer_bits(base, precision, offset, packed):
    narrow = getattr(h5py.h5t, base).copy()
    narrow.set_precision(precision)
    narrow.set_offset(offset)
    creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    if packed:
        creation.set_chunk((23, 31))
        creation.set_filter(h5py.h5z.FILTER_NBIT, h5py.h5z.FLAG_OPTIONAL)
    minimum = -(2 ** (precision - 1)) * ("_I" in base)
    array = np.random.default_rng(2).integers(minimum, minimum + 2**precision, (40, 50))
    with h5py.File("in.h5", "w") as file:
        h5py.h5d.create(file.id, b"data", narrow, h5py.h5s.create_simple(array.shape), creation)
        file["data"][...] = array
    run_halotile("filter", "in.h5", "out.h5", "--max", 1, "--verify", "all")
    assert_array_equal(load_array("out.h5"), array)


def test_paged_files():
    array = make_counts((40, 50))
    with h5py.File("in.h5", "w", fs_strategy="page", fs_persist=True) as file:
        file.create_dataset("data", data=array, chunks=(8, 8), compression="gzip")
    assert_array_equal(read_values("in.h5"), array)


def test_booleans_and_unusual_widths():
    array = make_counts((6, 7), "u1")
    assert_array_equal(read_values(save_array("bool.h5", array > 50)), array > 50)
    assert_array_equal(read_values(save_array("long.h5", array.astype(np.longdouble))), array)


def test_default_driver_is_ignored():
    array = make_counts((20, 30))
    assert_array_equal(read_values(save_array("in.h5", array), env={"HDF5_DRIVER": "split"}), array)


@pytest.mark.parametrize("storage", [{}, {"chunks": (8, 8), "compression": "gzip"}])
def test_external_link_is_read_from_its_target(storage):
    array = make_counts((20, 30))
    Path("sub").mkdir()
    save_array("sub/target.h5", array, **storage)
    with h5py.File("sub/in.h5", "w", userblock_size=512) as file:
        file["padding"] = np.zeros(5000)
        file["link"] = h5py.ExternalLink("target.h5", "/data")
    assert_array_equal(read_values("sub/in.h5"), array)


def test_external_files_are_found_in_dataset_directory():
    array = make_counts((20, 30))
    save_array("in.h5", array, external=[("a.raw", 10, 500), ("b.raw", 0, h5py.h5f.UNLIMITED)])
    assert_array_equal(read_values("in.h5"), array)
    Path("moved").mkdir()
    for name in ("in.h5", "a.raw", "b.raw"):
        os.rename(name, f"moved/{name}")
    assert_array_equal(read_values("moved/in.h5"), array)
    run_halotile("sum", "moved/in.h5", "./moved/in.h5", "twice.h5")
    assert_array_equal(load_array("twice.h5"), 2.0 * array)


def test_coordinate_with_built_in_codec():
    with h5py.File(
        save_array("in.h5", make_counts((4, 300))), "r+", libver=("v110", "v110")
    ) as file:
        scale = file.create_dataset("x", data=np.arange(300), **CODECS["blosc"])
        scale.make_scale()
        file["data"].dims[1].attach_scale(scale)
    read_values("in.h5")
    assert_array_equal(load_array("out.h5", "x"), np.arange(300))
