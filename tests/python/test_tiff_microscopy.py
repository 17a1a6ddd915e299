"""ImageJ hyperstacks, OME-TIFF and tifffile's own shapes."""

import os
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from harness import load_array
from reading import describe_datasets, get_read_error, read_values
from tiff_files import make_values, run_job, tifffile

assert_equal = np.testing.assert_array_equal

VOXELS = {"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.5, "PhysicalSizeZ": 2.0, "TimeIncrement": 9.0}


def get_dimensions(path):
    return "".join(describe_datasets(path)["/data"]["reading"]["dimensions"])


def save_imagej(values, axes="TZCYX", **options):
    metadata = {"axes": axes, "spacing": 2.5, "unit": "um", "finterval": 0.5}
    tifffile.imwrite("in.tif", values, imagej=True, resolution=(4, 2), metadata=metadata, **options)


def read_ome_pixels(path):
    with tifffile.TiffFile(path) as file:
        assert file.series[0].kind == "ome"
        return ElementTree.fromstring(file.ome_metadata).find(".//{*}Pixels")


@pytest.mark.parametrize("options", [{}, {"truncate": True}, {"byteorder": ">"}])
@pytest.mark.parametrize("cols", [21, 32])
def test_imagej_round_trip(options, cols):
    values = make_values((2, 4, 3, 16, cols), "uint16")
    save_imagej(values, **options)
    assert get_dimensions("in.tif") == "tzcyx"
    run_job("convert", "in.tif", "out.tif")
    with tifffile.TiffFile("out.tif") as file:
        series, metadata = file.series[0], file.imagej_metadata
        assert (series.kind, series.axes, file.pages[0].resolution) == ("imagej", "TZCYX", (4, 2))
        assert not file.pages[0].is_contiguous
        assert (metadata["spacing"], metadata["unit"], metadata["finterval"]) == (2.5, "um", 0.5)
        assert_equal(series.asarray(), values)


def test_imagej_voxel_sizes_follow_the_grid():
    save_imagej(make_values((6, 20, 24)), "ZYX")
    run_job("filter", "in.tif", "out.tif", "--bin", "2,2,4")
    with tifffile.TiffFile("out.tif") as file:
        assert (file.series[0].shape, file.pages[0].resolution) == ((3, 10, 6), (1, 1))
        assert file.imagej_metadata["spacing"] == 5
    run_job("filter", "in.tif", "out.tif", "--reduce", "max:z")
    assert_equal(tifffile.imread("out.tif"), tifffile.imread("in.tif").max(0))


def test_imagej_colour_stack():
    values = make_values((4, 20, 21, 3), "uint8")
    save_imagej(values, "ZYXS")
    assert_equal(read_values("in.tif"), np.moveaxis(values, -1, 1))
    run_job("convert", "in.tif", "out.tif")
    with tifffile.TiffFile("out.tif") as file:
        assert file.pages[0].photometric == tifffile.PHOTOMETRIC.RGB
        assert_equal(file.asarray(), np.moveaxis(values, -1, 1))


def test_imagej_file_of_one_directory_must_be_complete():
    save_imagej(make_values((9, 20, 21), "uint8"), "ZYX", truncate=True)
    os.truncate("in.tif", os.path.getsize("in.tif") - 1)
    assert "has 9 planes, and it holds 8" in get_read_error("in.tif")


def test_imagej_signed_integers():
    description = "ImageJ=1.53t\ncf=0\nc0=-32768.0\nc1=1.0\nvunit=Gray Value\n"
    tifffile.imwrite("in.tif", np.array([[0, 32770]], "u2"), description=description, metadata=None)
    assert_equal(read_values("in.tif"), [[-32768, 2]])


@pytest.mark.parametrize("axes", ["TCZYX", "ZTCYX", "CYX", "YX"])
def test_ome_round_trip(axes):
    shape = [{"T": 2, "C": 3, "Z": 4, "Y": 20, "X": 21}[axis] for axis in axes]
    names = ["DAPI", "G<F>P", "µ"] if "C" in axes else ["DAPI"]
    metadata = {"axes": axes, **VOXELS, "Channel": {"Name": names}, "Description": "cells"}
    tifffile.imwrite("in.ome.tif", make_values(shape), photometric="minisblack", metadata=metadata)
    assert get_dimensions("in.ome.tif") == axes.lower()
    run_job("filter", "in.ome.tif", "out.tif", "--gaussian", 1, "--dtype", "float64")
    run_job("filter", "in.ome.tif", "out.h5", "--gaussian", 1, "--dtype", "float64")
    with tifffile.TiffFile("out.tif") as file:
        assert file.series[0].axes == axes and "cells" in file.ome_metadata
        assert_equal(file.asarray(), load_array("out.h5"))
    pixels = read_ome_pixels("out.tif")
    assert [float(pixels.get(f"PhysicalSize{axis}")) for axis in "XYZ"] == [0.25, 0.5, 2]
    assert [channel.get("Name") for channel in pixels.findall("{*}Channel")] == names


@pytest.mark.parametrize("middle", ["middle.nc", "middle.zarr"])
def test_voxel_sizes_pass_through_other_formats(middle):
    values = make_values((2, 4, 20, 21), "uint16")
    metadata = {"axes": "CZYX", **VOXELS, "Channel": {"Name": ["a", "b"]}}
    tifffile.imwrite("in.ome.tif", values, photometric="minisblack", metadata=metadata)
    run_job("convert", "in.ome.tif", middle)
    run_job("convert", middle, "out.tif")
    pixels = read_ome_pixels("out.tif")
    assert [float(pixels.get(f"PhysicalSize{axis}")) for axis in "XYZ"] == [0.25, 0.5, 2]
    assert [channel.get("Name") for channel in pixels.findall("{*}Channel")] == ["a", "b"]
    assert pixels.get("PhysicalSizeZUnit") == "µm"
    with tifffile.TiffFile("out.tif") as file:
        assert file.series[0].axes == "CZYX"
        assert_equal(file.asarray(), values)


def test_ome_pyramid():
    values = make_values((3, 64, 80))
    tifffile.imwrite("in.ome.tif", values, photometric="minisblack", metadata={"axes": "ZYX"})
    run_job("convert", "in.ome.tif", "out.tif", "--pyramid", "--chunks", "32x32")
    with tifffile.TiffFile("out.tif") as file:
        levels = file.series[0].levels
        assert [level.shape for level in levels] == [(3, 64, 80), (3, 32, 40), (3, 16, 20)]
        expected = values.reshape(3, 32, 2, 40, 2).mean((2, 4))
        np.testing.assert_allclose(levels[1].asarray(), expected, rtol=1e-6)
    assert_equal(read_values("out.tif"), values)


def format_ome(tiff_data, uuid="", slices=4):
    return (
        f'<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="{uuid}"><Image>'
        f'<Pixels DimensionOrder="XYZCT" SizeX="5" SizeY="6" SizeZ="{slices}" SizeC="1" SizeT="1">'
        f"{tiff_data}</Pixels></Image></OME>"
    )


def save_pages(path, values, description):
    tifffile.imwrite(path, values, photometric="minisblack", description=description, metadata=None)


def test_ome_planes_in_another_order():
    values = make_values((4, 6, 5))
    tiff_data = '<TiffData IFD="3"/><TiffData FirstZ="1" IFD="0" PlaneCount="3"/>'
    save_pages("in.tif", values, format_ome(tiff_data))
    assert_equal(read_values("in.tif"), values[[3, 0, 1, 2]])
    save_pages("in.tif", values, format_ome(tiff_data, slices=5))
    assert "plane 4 of the 5" in get_read_error("in.tif")


@pytest.mark.parametrize("has_companion", [False, True])
def test_ome_planes_in_several_files(has_companion):
    values = make_values((4, 6, 5))
    tiff_data = "".join(
        f'<TiffData FirstZ="{z}" PlaneCount="2"><UUID FileName="{n}.tif">{n}</UUID></TiffData>'
        for z, n in ((0, "a"), (2, "b"))
    )
    Path("set.companion.ome").write_text(format_ome(tiff_data))
    for name, planes in ("a", values[:2]), ("b", values[2:]):
        reference = f'<OME UUID="{name}"><BinaryOnly MetadataFile="set.companion.ome"/></OME>'
        save_pages(
            f"{name}.tif", planes, reference if has_companion else format_ome(tiff_data, name)
        )
    assert_equal(read_values("b.tif"), values)
    assert_equal(read_values("*.tif"), values.reshape(2, 2, 6, 5))
    os.remove("a.tif")
    assert "a.tif" in get_read_error("b.tif")


def test_ome_images_must_be_named():
    with tifffile.TiffWriter("in.ome.tif") as writer:
        writer.write(np.zeros((2, 8, 9), "u1"))
        writer.write(np.ones((6, 7), "u2"))
    assert "2 images" in get_read_error("in.ome.tif", status=2)
    run_job("convert", "in.ome.tif:/images/1", "out.tif")
    with tifffile.TiffFile("out.tif") as file:
        assert len(file.series) == 1
        assert_equal(file.asarray(), np.ones((6, 7)))


@pytest.mark.parametrize("options", [{}, {"truncate": True}])
def test_tifffile_shape_gives_the_leading_axes(options):
    values = make_values((2, 5, 6, 7))
    tifffile.imwrite("in.tif", values, **options)
    assert_equal(read_values("in.tif"), values)
    run_job("convert", "in.tif", "out.tif")
    assert_equal(tifffile.imread("out.tif"), values)
