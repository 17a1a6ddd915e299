"""Invalid steps and options are refused with one line, before any work."""

from pathlib import Path

import h5py
import numpy as np
import pytest
from harness import filter_values, run_refused, save_array

VALUES = np.arange(30, dtype="uint8").reshape(5, 6)


def get_usage_error(*arguments):
    return run_refused("filter", save_array("in.h5", VALUES), "out.h5", *arguments, status=2)


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        ("--gaussian -1", "--gaussian"),
        ("--gaussian nan", "--gaussian"),
        ("--gaussian inf", "--gaussian"),
        ("--gaussian 2px", "--gaussian"),
        ("--gaussian 1,2,3", "--gaussian"),
        ("--gaussian 1025", "4096"),
        ("--gaussian 1e300", "4096"),
        ("--gaussian 1 --truncate -1", "--truncate"),
        ("--gradient 1 --spacing 0", "--spacing"),
        ("--sharpen 1", "--sharpen"),
        ("--sharpen 1,nan", "--sharpen"),
        ("--sobel z", "--sobel"),
        ("--box 0", "--box"),
        ("--box 2.5", "--box"),
        ("--box 8194", "8193"),
        ("--max 3,8194", "8193"),
        ("--min 4294967299", "8193"),
        ("--median 513", "262144"),
        ("--taps 1,,2", "empty"),
        ("--taps 1,two,1", "two"),
        ("--taps 1,inf,1", "finite"),
        ("--taps 1e39", "float32"),
        ("--taps " + ",".join("1" * 8194), "8193"),
        ("--taps @absent.txt", "absent.txt"),
        ("--box 3 " * 33, "32"),
        ("--box 3 --edge bounce", "reflect"),
        ("--box 3 --edge constant=", "--edge"),
        ("--box 3 --missing ignore", "skip"),
        ("--box 3 --dtype complex64", "float32"),
        ("--box 3 --nodata 300", "uint8"),
        ("--box 3 --nodata 1.5", "uint8"),
        ("--box 3 --dtype int8 --fill-value 200", "int8"),
        ("--box 3 --axes 0,0", "axes"),
        ("--box 3 --axes 0,2", "axes"),
        ("--box 3 --axes lat,lon", "axes"),
        ("--box 3 --axes 0,", "--axes"),
        ("--box 3 --nodata 1,,2", "--nodata"),
        ("--box 3 --nodata nonesuch", "--nodata"),
        ("--box 3 --packing 0", "--packing"),
        ("--box 3 --packing 1,inf", "--packing"),
        ("--box 3 --dtype int8 --pack none", "--pack"),
        ("--box 3 --convention grib", "odim"),
        ("--box 3 --verify some", "--verify"),
        ("", "step"),
    ],
    ids=lambda value: value[:40],
)
def test_invalid_argument_is_refused(arguments, expected_text):
    assert expected_text in get_usage_error(*arguments.split())


@pytest.mark.parametrize(
    ("option", "text", "expected_text"),
    [
        ("--max-mask", "0,0,0", "empty"),
        ("--mask", "", "empty"),
        ("--mask", "1 2 3\n4 5\n", "line 2"),
        ("--mask", "1 2\n3 nan\n", "finite"),
        ("--mask", "1 " * 64, "63"),
        ("--max-mask", "1\n" * 64, "63"),
        ("--mask", "1 " * 2**21 + "1", "4 MiB"),
        ("--mask", "PK\3\4\0\0", "neither text nor HDF5"),
        ("--taps", "1 2\n3 4\n", "row"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_invalid_weights_file_is_refused(option, text, expected_text):
    Path("table.txt").write_text(text)
    assert expected_text in get_usage_error(
        option, "@table.txt" if option == "--taps" else "table.txt"
    )


def test_endless_weights_file_is_refused():
    assert "4 MiB" in get_usage_error("--mask", "/dev/zero")


def test_missing_value_needs_fill_value_in_integer_output():
    source = save_array("with_nan.h5", np.float32([[1, np.nan]]))
    message = run_refused("filter", source, "out.h5", "--box", 1, "--dtype", "int16", status=1)
    assert "--fill-value" in message


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_spreadsheet_weights_load(encoding):
    Path("mask.csv").write_bytes("Glättung;\r\n0,5;1\r\n-2;0,25\r\n".encode(encoding))
    np.savetxt("mask.txt", [[0.5, 1], [-2, 0.25]], header="weights")
    assert (
        filter_values(VALUES, "--mask", "mask.csv") == filter_values(VALUES, "--mask", "mask.txt")
    ).all()


def test_taps_load_from_column_or_dataset():
    expected = filter_values(VALUES, "--taps", "1,2,4")
    np.savetxt("taps.txt", [1, 2, 4])
    save_array("taps.h5", np.int8([2, 4, 8]), {"scale_factor": 0.5})
    for name in ("@taps.txt", "taps.txt", "@taps.h5", "@taps.h5:/data"):
        assert (filter_values(VALUES, "--taps", name) == expected).all()


def test_invalid_weights_dataset_is_refused():
    with h5py.File("weights.h5", "w") as file:
        file["stack"], file["with_nan"] = np.ones((2, 3, 3)), [[1, np.nan]]
        file.create_dataset("huge", (10**6, 10**6), "f4", chunks=(100, 100))
        file["rank_4"] = np.ones((2, 2, 3, 3))
    assert "--mask" in get_usage_error("--mask", "weights.h5:/stack")
    assert "rank_4" in get_usage_error("--mask", "weights.h5:/rank_4")
    assert "column 1" in get_usage_error("--mask", "weights.h5:/with_nan")
    assert "limit" in get_usage_error("--mask", "weights.h5:/huge")
