"""Outputs as each convention's own reader decodes them."""

import re

import h5py
import numpy as np
import pytest
from harness import load_array, run_halotile, run_refused
from scipy import ndimage

STORED = np.random.default_rng(4).integers(20, 200, (6, 8))
IS_MISSING = np.arange(48).reshape(6, 8) % 13 == 5
ENCODINGS = {
    "float": (),
    "inherited": ("--dtype", "int16"),
    "packed": ("--dtype", "int32", "--pack", "1e-5,-0.1"),
}


def create_group(file, path, **attributes):
    group = file.require_group(path)
    for name, value in attributes.items():
        group.attrs[name] = np.bytes_(value) if isinstance(value, str) else value
    return group


def get_text(node, name):
    value = node.attrs[name]
    return value.decode() if isinstance(value, bytes) else value


def mark_missing(marker, dtype):
    return np.where(IS_MISSING, marker, STORED).astype(dtype)


def mask_values(stored, *markers):
    return np.where(np.isin(stored, np.ravel(markers)), np.nan, stored)


class Odim:
    path = "/dataset2/data1/data"
    copied = ("what", "where", "how", "dataset2/where", "dataset2/how")
    absent = ("dataset1", "dataset2/data1/quality1")

    @staticmethod
    def write(file):
        create_group(file, "/", Conventions="ODIM_H5/V2_2")
        create_group(file, "what", object="PVOL", version="H5rad 2.2")
        create_group(file, "where", lat=50.5, lon=4.25)
        create_group(file, "how", wavelength=5.3)
        create_group(file, "dataset2/where", elangle=0.5, range=240.0)
        create_group(file, "dataset2/how", startazA=np.arange(6.0))
        create_group(file, "dataset2/what", product="SCAN", gain=0.5, offset=-32.0, nodata=40.0)
        create_group(file, "dataset2/data1/what", quantity="DBZH", nodata=255.0, undetect=0.0)
        for path in (Odim.path, "dataset1/data1/data", "dataset2/data1/quality1/data"):
            file[path] = mark_missing(255, "u1")

    @staticmethod
    def read(file):
        what = {**file["dataset2/what"].attrs, **file["dataset2/data1/what"].attrs}
        assert what["quantity"] == b"DBZH"
        stored = mask_values(file[Odim.path][...], what["nodata"], what["undetect"])
        return stored * what["gain"] + what["offset"]


class Knmi:
    path = "/image1/image_data"
    copied = ("overview", "geographic", "geographic/map_projection")
    absent = ("image1/statistics",)

    @staticmethod
    def write(file):
        create_group(file, "overview", hdftag_version_number="3.5")
        create_group(file, "geographic", geo_pixel_size_x=np.float32([1]))
        create_group(file, "geographic/map_projection", projection_proj4_params="+proj=stere")
        create_group(file, "image1/statistics", stat_max_value=np.float32([2.25]))
        create_group(
            file,
            "image1/calibration",
            calibration_formulas="GEO=0.01*PV+0.25",
            calibration_missing_data=np.int32([999]),
            calibration_out_of_image=np.int32([998]),
        )
        file[Knmi.path] = mark_missing(999, "u2")

    @staticmethod
    def read(file):
        group = file["image1/calibration"]
        formula = re.fullmatch(r"GEO=(.+)\*PV\+(.+)", get_text(group, "calibration_formulas"))
        markers = [group.attrs[f"calibration_{n}"][0] for n in ("missing_data", "out_of_image")]
        return mask_values(file[Knmi.path][...], *markers) * float(formula[1]) + float(formula[2])


class Bag:
    path = "/BAG_root/elevation"
    copied = ("BAG_root", "BAG_root/metadata")
    absent = ("BAG_root/uncertainty",)

    @staticmethod
    def write(file):
        root = create_group(file, "BAG_root", **{"Bag Version": "1.6.2"})
        root.create_dataset("metadata", data=np.frombuffer(b"<corners/>", "S1"), maxshape=(None,))
        for name in ("elevation", "uncertainty"):
            dataset = root.create_dataset(name, data=mark_missing(1e6, "f4"), fillvalue=1e6)
            dataset.attrs[f"Maximum {name.title()} Value"] = np.float32(199)

    @staticmethod
    def read(file):
        dataset = file[Bag.path]
        scale, offset = dataset.attrs.get("scale_factor", 1), dataset.attrs.get("add_offset", 0)
        return mask_values(dataset[...], dataset.fillvalue) * scale + offset


class HdfEos:
    path = "/HDFEOS/SWATHS/Orbit/Data Fields/Ozone"
    copied = (
        "HDFEOS INFORMATION/StructMetadata.0",
        "HDFEOS/SWATHS/Orbit/Geolocation Fields/Latitude",
    )
    absent = ("HDFEOS/SWATHS/Orbit/Data Fields/Cloud",)

    @staticmethod
    def write(file):
        file[HdfEos.copied[0]] = np.bytes_("GROUP=SwathStructure\nEND_GROUP=SwathStructure\nEND\n")
        file[HdfEos.copied[1]] = STORED.astype("i2")
        file[HdfEos.copied[1]].attrs.update(ScaleFactor=[0.25], ValidRange=np.int16([0, 360]))
        file[HdfEos.absent[0]] = STORED
        file[HdfEos.path] = mark_missing(-99, "i2")
        file[HdfEos.path].attrs.update(ScaleFactor=[0.125], Offset=[0.0], MissingValue=[-99])

    @staticmethod
    def read(file):
        attributes = file[HdfEos.path].attrs
        stored = mask_values(file[HdfEos.path][...], attributes["MissingValue"][0])
        return stored * attributes["ScaleFactor"][0] + attributes["Offset"][0]


class Nexus:
    path = "/entry/data/counts"
    copied = ("entry", "entry/data/x")
    absent = ("entry/data/offset",)

    @staticmethod
    def write(file):
        create_group(file, "/", default="entry")
        create_group(file, "entry", NX_class="NXentry", default="data")
        group = create_group(file, "entry/data", NX_class="NXdata", signal="counts", x_indices=1)
        group.attrs.update(axes=[".", "x"], auxiliary_signals=["dark"], dark_indices=0)
        group.update(counts=STORED.astype("u2"), dark=STORED, x=np.arange(8.0))
        group.update(counts_scaling_factor=0.25, offset=-10.0)
        file["entry/stage"] = 1.0
        group["x"].attrs.update(units="mm")

    @staticmethod
    def read(file):
        group = file["entry/data"]
        fields = {name: field[()] for name, field in group.items()}
        offset = fields.get("counts_offset", fields.get("offset", 0))
        return (fields["counts"] + offset) * fields.get("counts_scaling_factor", 1)


CONVENTIONS = [Odim, Knmi, Bag, HdfEos, Nexus]


def write_input(convention):
    with h5py.File("in.h5", "w") as file:
        convention.write(file)
    return f"in.h5:{convention.path}"


def assert_equal_objects(actual, expected):
    assert set(actual.attrs) == set(expected.attrs)
    for name, value in expected.attrs.items():
        assert np.array_equal(actual.attrs[name], value), name
    if isinstance(expected, h5py.Dataset):
        assert np.array_equal(actual[()], expected[()])
        assert actual.maxshape == expected.maxshape


def assert_maximum_filter_output(convention):
    with h5py.File("in.h5") as before, h5py.File("out.h5") as after:
        values = convention.read(before)
        maxima = ndimage.maximum_filter(np.nan_to_num(values, nan=-np.inf), 3)
        expected = np.where(np.isnan(values), np.nan, maxima)
        np.testing.assert_allclose(convention.read(after), expected, rtol=1e-6)
        for path in convention.copied:
            assert_equal_objects(after[path], before[path])
        assert not [path for path in convention.absent if path in after]
    run_halotile(
        "filter", f"out.h5:{convention.path}", "again.h5", "--box", 1, "--dtype", "float64"
    )
    np.testing.assert_allclose(load_array("again.h5", convention.path), expected, rtol=1e-6)


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("convention", CONVENTIONS)
def test_convention_reader_decodes_output(convention, encoding):
    source = write_input(convention)
    fill = ("--fill-value", -7) if encoding != "float" else ()
    for _ in range(2):
        run_halotile("filter", source, "out.h5", "--max", 3, *ENCODINGS[encoding], *fill, "--force")
    assert_maximum_filter_output(convention)
    run_halotile("verify", "out.h5")


@pytest.mark.parametrize("join_options", [(), ("--virtual",)])
@pytest.mark.parametrize("convention", CONVENTIONS)
def test_join_keeps_georeferencing_and_packing(convention, join_options):
    command = ("filter", write_input(convention), "out.h5", "--max", 3, *ENCODINGS["packed"])
    for shard in ("0/2", "1/2"):
        run_halotile(*command, "--fill-value", -7, "--shard", shard)
    run_halotile("join", "out.h5", *join_options)
    assert_maximum_filter_output(convention)
    run_halotile(*command, "--fill-value", -7, "--force")


@pytest.mark.parametrize("encoding", ["float", "packed"])
@pytest.mark.parametrize("convention", CONVENTIONS)
def test_moved_output_reads_back_unchanged(convention, encoding):
    source = write_input(convention)
    options = ("--box", 1, *ENCODINGS[encoding], "--force")
    options += ("--fill-value", -7) if encoding == "packed" else ()
    for _ in range(2):
        run_halotile("filter", source, "out.h5:/moved", *options)
    run_halotile("filter", "out.h5:/moved", "again.h5", "--box", 1, "--dtype", "float64")
    with h5py.File("in.h5") as file:
        np.testing.assert_allclose(
            load_array("again.h5", "moved"), convention.read(file), atol=1e-4
        )


def test_force_keeps_datasets_that_halotile_did_not_write():
    command = ("filter", write_input(Bag), "out.h5", "--box", 3, "--force")
    run_halotile(*command)
    with h5py.File("out.h5", "r+") as file:
        file["BAG_root/uncertainty"] = STORED
    assert "/BAG_root/uncertainty" in run_refused(*command, status=1)


def test_output_cannot_replace_georeferencing():
    for source, path in (Bag, "/BAG_root/metadata"), (Odim, "/where"):
        command = ("filter", write_input(source), f"out.h5:{path}", "--box", 3)
        assert path in run_refused(*command, status=2)


def test_odim_output_gains_required_attributes():
    with h5py.File("in.h5", "w") as file:
        create_group(file, "/", Conventions="ODIM_H5/V2_2")
        create_group(file, "dataset1/what", product="COMP")
        create_group(file, "dataset1/data1/what", quantity="RATE")
        file["dataset1/data1/data"] = STORED / 4
    run_halotile("filter", "in.h5", "out.h5", "--box", 1, "--dtype", "uint8", "--pack", 0.25)
    with h5py.File("out.h5") as file:
        what = file["dataset1/data1/what"].attrs
        assert (what["gain"], what["offset"]) == (0.25, 0)
        assert np.isnan(what["nodata"]) and np.isnan(what["undetect"])
        assert set(file["dataset1/what"].attrs) == {"product"}


@pytest.mark.parametrize(
    ("options", "divisor"),
    [((), 1), (("--dtype", "int16"), 1000), (("--dtype", "int16", "--pack", "0.001,1"), None)],
)
def test_neon_divisor_describes_output(options, divisor):
    path, stored = "/SITE/Reflectance/Reflectance_Data", mark_missing(-9999, "i2")[..., None]
    with h5py.File("in.h5", "w") as file:
        file["SITE/Reflectance/Metadata/Coordinate_System/EPSG Code"] = "32611"
        file[path] = stored
        file[path].attrs.update(Scale_Factor=1000.0, Data_Ignore_Value=-9999.0)
    run_halotile("filter", f"in.h5:{path}", "out.h5", "--box", 1, *options)
    with h5py.File("out.h5") as file:
        assert file[path].attrs.get("Scale_Factor") == divisor
        output = mask_values(file[path][...], file[path].attrs["Data_Ignore_Value"])
        assert np.array_equal(np.isnan(output), stored == -9999)
        assert file["SITE/Reflectance/Metadata/Coordinate_System/EPSG Code"][()] == b"32611"
    run_halotile("filter", f"out.h5:{path}", "again.h5", "--box", 1)
    expected = mask_values(stored, -9999) / 1000
    np.testing.assert_allclose(load_array("again.h5", path), expected, atol=1e-6)


def test_modis_formula_does_not_apply_to_output():
    with h5py.File("in.h5", "w") as file:
        file.attrs["Slope_and_Offset_Usage"] = "value = scale_factor * (stored - add_offset)"
        file["data"] = STORED.astype("i2")
        file["data"].attrs.update(scale_factor=0.5, add_offset=-100.0, calibrated_nt=22)
    run_halotile("filter", "in.h5", "out.h5", "--box", 1, "--dtype", "int16")
    with h5py.File("out.h5") as file:
        attributes = file["data"].attrs
        assert "Slope_and_Offset_Usage" not in file.attrs and "calibrated_nt" not in attributes
        values = file["data"] * attributes["scale_factor"] + attributes["add_offset"]
        assert np.array_equal(values, (STORED + 100) / 2)


@pytest.mark.parametrize("path", ["/entry/data/smooth", "/entry/result/smooth"])
def test_nexus_default_plot_leads_to_output(path):
    source = write_input(Nexus)
    with h5py.File("in.h5", "r+") as file:
        file["entry/data/x"].attrs["depends_on"] = "/entry/stage"
    run_halotile("filter", source, f"out.h5:{path}", "--box", 3)
    with h5py.File("out.h5") as file:
        group = file[get_text(file, "default")]
        group = group[get_text(group, "default")]
        assert group[get_text(group, "signal")].name == path
        assert set(group.attrs) == {"NX_class", "signal", "axes", "x_indices"}
        assert np.array_equal(group[group.attrs["axes"][1]], np.arange(8))
        assert dict(group["x"].attrs) == {"units": "mm"}


@pytest.mark.parametrize("axes", [["deleted", "x"], "deleted:x"])
def test_absent_nexus_axis_becomes_placeholder(axes):
    source = write_input(Nexus)
    with h5py.File("in.h5", "r+") as file:
        file["entry/data"].attrs["axes"] = axes
    run_halotile("filter", source, "out.h5", "--box", 3)
    with h5py.File("out.h5") as file:
        assert list(file["entry/data"].attrs["axes"]) == [".", "x"]


def test_nexus_default_is_dropped_with_its_group():
    run_halotile("filter", write_input(Nexus), "out.h5:/entry/smooth", "--box", 3)
    with h5py.File("out.h5") as file:
        assert get_text(file, "default") == "entry"
        assert set(file["entry"].attrs) == {"NX_class"}


def write_indexed_image():
    with h5py.File("in.h5", "w") as file:
        file["tables/colors"] = np.arange(768).reshape(256, 3).astype("u1")
        create_group(file, "tables")["colors"].attrs["CLASS"] = np.bytes_("PALETTE")
        file["data"] = STORED.astype("u1")
        file["data"].attrs.update(CLASS=b"IMAGE", IMAGE_SUBCLASS=b"IMAGE_INDEXED")
        file["data"].attrs.create("PALETTE", [file["tables/colors"].ref], dtype=h5py.ref_dtype)


@pytest.mark.parametrize("shards", [(), ("0/2", "1/2")])
def test_median_keeps_palette(shards):
    write_indexed_image()
    for shard in shards:
        run_halotile("filter", "in.h5:/data", "out.h5", "--median", 3, "--shard", shard)
    if shards:
        run_halotile("join", "out.h5")
    for _ in range(0 if shards else 2):
        run_halotile("filter", "in.h5:/data", "out.h5", "--median", 3, "--force")
    with h5py.File("out.h5") as file:
        (reference,) = file["data"].attrs["PALETTE"]
        assert np.array_equal(file[reference], load_array("in.h5", "tables/colors"))
        assert get_text(file["data"], "IMAGE_SUBCLASS") == "IMAGE_INDEXED"


def test_mean_of_palette_indices_has_no_palette():
    write_indexed_image()
    run_halotile("filter", "in.h5:/data", "out.h5", "--box", 3, "--packing", "none")
    with h5py.File("out.h5") as file:
        assert list(file) == ["data"]
        assert not {"PALETTE", "IMAGE_SUBCLASS"} & set(file["data"].attrs)


def test_enum_members_become_flag_attributes():
    members = {"bare soil": 0, "forest": 1, "water": 2}
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("data", data=STORED % 3, dtype=h5py.enum_dtype(members, ">i2"))
    run_halotile("filter", "in.h5", "out.h5", "--median", 3)
    with h5py.File("out.h5") as file:
        names = get_text(file["data"], "flag_meanings").split()
        values = file["data"].attrs["flag_values"]
        assert dict(zip(names, values, strict=True)) == {"bare_soil": 0, "forest": 1, "water": 2}
