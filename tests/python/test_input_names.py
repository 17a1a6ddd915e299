"""Which dataset a name means, and what `info` says of a file."""

import h5py
import netCDF4
import numpy as np
from harness import run_halotile, run_refused, save_array
from reading import describe_datasets, get_read_error, get_selected_dataset
from test_memory import measure_peak_mib

MATRIX = np.zeros((3, 4), "f4")


def write_datasets(path, **datasets):
    with h5py.File(path, "w") as file:
        file.update(datasets)
    return path


def write_swath(path):
    with netCDF4.Dataset(path, "w") as file:
        for name, length in {"y": 3, "x": 4, "ends": 2}.items():
            file.createDimension(name, length)
        file.createVariable("x", "f4", "x").bounds = "x_ends"
        file.createVariable("x_ends", "f4", ("x", "ends"))
        file.createVariable("lat", "f4", ("y", "x"))
        sst = file.createGroup("sea").createVariable(
            "sst", "i2", ("y", "x"), "zlib", chunksizes=(2, 4), fill_value=-9
        )
        sst.setncatts({"coordinates": "lat", "scale_factor": 0.5, "units": "K"})
    return path


def test_bare_name_selects_only_matrix_or_else_only_vector():
    assert (
        get_selected_dataset(
            write_datasets("a.h5", m=MATRIX, v=MATRIX[0], alias=h5py.SoftLink("/m"))
        )
        == "/m"
    )
    assert (
        get_selected_dataset(
            write_datasets("b.h5", v=MATRIX[0], count=3, names=np.full((2, 2), b"x"))
        )
        == "/v"
    )


def test_bare_name_ignores_coordinates():
    assert get_selected_dataset(write_swath("in.nc")) == "/sea/sst"
    with h5py.File("in.nxs", "w") as file:
        file.update({"scan/counts": MATRIX[0], "scan/angle": MATRIX[0]})
        file["scan"].attrs.update(signal="counts", axes=["angle"])
    assert get_selected_dataset("in.nxs") == "/scan/counts"


def test_bare_name_ignores_matlab_scalars_text_and_cell_arrays():
    with h5py.File("in.mat", "w", userblock_size=512) as file:
        for name, kind, elements in [
            ("A", "single", MATRIX),
            ("dx", "double", [[1.0]]),
            ("t", "double", [[1.0], [2.0]]),
            ("title", "char", np.ones((5, 2), "u2")),
            ("#refs#/a", "double", MATRIX),
        ]:
            file.create_dataset(name, data=elements).attrs["MATLAB_class"] = np.bytes_(kind)
    assert get_selected_dataset("in.mat") == "/A"
    assert "strings" in get_read_error("in.mat:/title")


def test_ambiguous_or_absent_name_lists_paths():
    write_datasets("in.h5", **{"a": MATRIX, "group/b": MATRIX})
    assert "/a, /group/b" in get_read_error("in.h5", status=2)
    assert "/a, /group/b" in get_read_error("in.h5:/c")
    assert "is a group" in get_read_error("in.h5:/group")
    assert "no matrix" in get_read_error(write_datasets("none.h5"))


def test_long_path_list_is_truncated():
    write_datasets("in.h5", **{f"matrix{i}": MATRIX for i in range(300)})
    assert "more, which `halotile info` lists" in get_read_error("in.h5", status=2)


def test_names_may_contain_colons():
    write_datasets("12:30.h5", **{"a:/b": MATRIX, "c": MATRIX})
    assert get_selected_dataset("12:30.h5:/a:/b") == "/a:/b"
    assert get_selected_dataset(save_array("12:45.h5", MATRIX)) == "/data"


def test_dataset_path_without_slash_is_usage_error():
    save_array("in.h5", MATRIX)
    assert "in.h5:/data" in get_read_error("in.h5:data", status=2)
    assert "out.h5:/a/b" in run_refused("filter", "in.h5", "out.h5:a/b", "--box", 3, status=2)


def test_info_describes_storage_and_meaning():
    datasets = describe_datasets(write_swath("in.nc"))
    assert datasets["/sea/sst"] == {
        "path": "/sea/sst",
        "shape": [3, 4],
        "type": "int16",
        "layout": "chunked",
        "chunks": [2, 4],
        "codecs": ["shuffle", "gzip"],
        "fill_value": -9,
        "scale_factor": 0.5,
        "add_offset": 0,
        "units": "K",
        "reading": {
            "convention": "netcdf",
            "axes": [0, 1],
            "axes_from": "default",
            "dimensions": ["y", "x"],
            "packing": {"scale": 0.5, "offset": 0, "from": "scale_factor"},
            "nodata": [-9],
            "nodata_from": ["_FillValue"],
        },
    }
    assert [path for path, entry in datasets.items() if "is_coordinate" not in entry] == [
        "/sea/sst"
    ]


def test_info_reports_unreadable_datasets():
    datasets = describe_datasets(
        write_datasets("in.h5", text="a", gone=h5py.ExternalLink("gone.h5", "/x"))
    )
    assert "strings" in datasets["/text"]["unreadable"]
    assert "gone.h5" in datasets["/gone"]["unreadable"]


def test_info_selects_dataset_or_group():
    write_datasets("in.h5", **{"a": MATRIX, "g/b": MATRIX, "g/c": MATRIX, "gg": MATRIX})
    assert list(describe_datasets("in.h5:/g/b")) == ["/g/b"]
    assert list(describe_datasets("in.h5:/g")) == ["/g/b", "/g/c"]
    assert "no dataset /h" in run_refused("info", "in.h5:/h", status=1)


def test_dataset_path_is_normalized():
    assert get_selected_dataset(write_datasets("in.h5", **{"g/b": MATRIX}) + "://g/./b") == "/g/b"


def test_bare_name_ignores_palette():
    with h5py.File(write_datasets("in.h5", image=MATRIX, colors=MATRIX), "a") as file:
        file["colors"].attrs["CLASS"] = "PALETTE"
    assert get_selected_dataset("in.h5") == "/image"


def test_bare_name_of_output_ignores_copied_datasets():
    with h5py.File(write_datasets("in.h5", sst=MATRIX, area=MATRIX), "a") as file:
        file["sst"].attrs["cell_measures"] = "area: area"
    assert "/area, /sst" in get_read_error("in.h5", status=2)
    run_halotile("filter", "in.h5:/sst", "smooth.h5", "--box", 3)
    assert list(describe_datasets("smooth.h5")) == ["/area", "/sst"]
    assert get_selected_dataset("smooth.h5") == "/sst"


def test_search_of_many_datasets_stays_within_memory():
    """libhdf5 would keep about 5 KiB for each dataset."""
    with h5py.File(write_datasets("many.h5", matrix=MATRIX), "a") as file:
        space = h5py.h5s.create_simple((2,))
        for index in range(8000):
            h5py.h5d.create(file.id, b"trace%d" % index, h5py.h5t.STD_U8LE, space)
    options = "--box", 3, "--devices", "cpu", "--threads", 1
    baseline_mib = measure_peak_mib("filter", save_array("one.h5", MATRIX), "a.h5", *options)
    assert measure_peak_mib("filter", "many.h5", "b.h5", *options) < baseline_mib + 12
