"""Markers, packing, axes and categories under each convention."""

import json
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
from harness import load_array, run_halotile, run_refused, save_array
from numpy import nan
from products import (
    EOS_GRID,
    EOS_SWATH,
    write_bag,
    write_hdf_eos,
    write_knmi,
    write_neon,
    write_netcdf,
    write_odim,
    write_tree,
)
from scipy import ndimage

CUBE = np.random.default_rng(7).integers(0, 200, (5, 6, 7)).astype("u1")
RADAR = {"gain": 0.5, "offset": -30.0, "nodata": 255.0, "undetect": 0.0}


def get_reading(source, *options):
    return json.loads(run_halotile("info", source, "--json", *options).stdout)["datasets"][0][
        "reading"
    ]


def assert_values(source, expected, *options):
    """Checks the values of an input, and that the output reads back as the same values."""
    dataset = source.split(":")[1]
    for output, extra in ("first.h5", options), ("second.h5", ()):
        Path(output).unlink(missing_ok=True)
        run_halotile("filter", source, output, "--box", 1, "--dtype", "float64", *extra)
        np.testing.assert_allclose(load_array(output, dataset), expected, rtol=1e-12, atol=0)
        source = output  # its bare name must find the result among the georeferencing


def assert_filtered_axes(source, axes, *options):
    """Checks that `info` and a run both use these two axes of CUBE, and that the output, at
    another path, has the default axes of the input."""
    assert get_reading(source, *options)["axes"] == axes
    run_halotile("filter", source, "out.h5:/result", "--max", 3, "--force", *options)
    size = [3 if axis in axes else 1 for axis in range(3)]
    np.testing.assert_array_equal(
        load_array("out.h5", "result"), ndimage.maximum_filter(CUBE, size)
    )
    assert get_reading("out.h5:/result")["axes"] == get_reading(source)["axes"]


def run_refused_mean(source, status=2):
    return run_refused("filter", source, "out.h5", "--box", 3, status=status)


# ---- ODIM ----


@pytest.mark.parametrize(
    "identification",
    [
        {"/": {"Conventions": "ODIM_H5/V2_0"}},
        {"/": {}, "what": {"version": np.bytes_("H5rad 2.1")}},
    ],
)
def test_odim_nearest_what_group_holds(identification):
    inherited = {"dataset2/what": {"gain": [2.0], "offset": "-30", "undetect": 1, "nodata": 9}}
    what = {"quantity": "DBZH", "gain": 0.5, "nodata": 255}
    source = write_odim("in.h5", np.uint8([[1, 9, 80, 255]]), what, identification | inherited)
    assert_values(source, [[nan, -25.5, 10, nan]])
    assert get_reading(source)["convention"] == "odim"


@pytest.mark.parametrize(
    ("dtype", "stored", "what", "expected"),
    [
        ("u2", [0, 150, 65535], {"gain": 0.01, "nodata": 65535, "undetect": 0}, [0, 1.5, nan]),
        ("u1", [254, 3, 255], {"gain": 0.5, "nodata": 255, "undetect": 254}, [0, 1.5, nan]),
        ("u1", [0, 4, 255], {"gain": 0.3, "offset": 0.1, "nodata": 255, "undetect": 0}, None),
        ("u1", [255, 3, 0], {"gain": 0.5, "nodata": 0, "undetect": 255}, [0, 1.5, nan]),
        ("i8", [-1, 3, -2], {"nodata": -2, "undetect": -1}, [0, 3, nan]),
        ("f4", [-8888e3, 1.5, -9999e3], {"nodata": -9999e3, "undetect": -8888e3}, [0, 1.5, nan]),
        ("f8", [-8888e3, 1.5, -9999e3], {"nodata": -9999e3, "undetect": -8888e3}, [0, 1.5, nan]),
        ("u1", [7, 3, 0], {"nodata": 7, "undetect": 7}, [nan, 3, 0]),
    ],
)
@pytest.mark.parametrize("quantity", ["RATE", "ACRR"])
def test_odim_undetect_in_rain_is_zero(quantity, dtype, stored, what, expected):
    source = write_odim("in.h5", np.array([stored], dtype), what | {"quantity": quantity})
    assert_values(source, [expected or [0, 1.3, nan]])


@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_odim_rain_needs_no_float64(dtype):
    what = {"quantity": "RATE", "gain": 0.5, "nodata": 255.0, "undetect": 254.0}
    source = write_odim("in.h5", np.array([[254, 8, 255]], dtype), what)
    run_halotile("filter", source, "out.h5:/rain", "--box", 3)
    np.testing.assert_allclose(
        load_array("out.h5", "rain"), np.float32([[4 / 3, 2, nan]]), 1e-6, strict=True
    )


@pytest.mark.parametrize("group", ["dataset1/data1/quality1", "dataset1/quality2"])
def test_odim_quality_field_does_not_inherit_encoding(group):
    attributes = {
        "/": {"Conventions": "ODIM_H5/V2_2"},
        "dataset1/what": RADAR,
        "dataset1/data1/what": RADAR,
        f"{group}/what": {"gain": 0.25},
    }
    write_tree("in.h5", {f"{group}/data": np.uint8([[0, 255]])}, attributes)
    assert_values(f"in.h5:/{group}/data", [[0, 63.75]])


def test_odim_applies_through_links():
    write_odim("radar.h5", np.uint8([[0, 80]]), RADAR)
    with h5py.File("radar.h5", "a") as file:
        file["latest"] = h5py.SoftLink("dataset2/data1")
    links = {"scan": h5py.ExternalLink("radar.h5", "/latest/data"), "alias": h5py.SoftLink("/scan")}
    write_tree("index.h5", links)
    for source in "radar.h5:/latest/data", "index.h5:/scan", "index.h5:/alias":
        assert_values(source, [[nan, 10]])


def test_odim_malformed_gain_is_refused():
    source = write_odim("in.h5", np.uint8([[2]]), {"gain": "half"})
    assert "gain of /dataset2/data1/what" in run_refused_mean(source, 1)
    assert_values(source, [[1]], "--packing", 0.5)


def test_stated_convention_replaces_signature():
    source = write_odim("in.h5", np.uint8([[0, 80]]), RADAR, {"/": {}})
    assert_values(source, [[0, 80]])
    assert_values(source, [[nan, 10]], "--convention", "odim")
    assert_values(write_odim("in.h5", np.uint8([[0, 80]]), RADAR), [[0, 80]], "--convention", "cf")
    assert "hdf-eos5" in run_refused("info", "in.h5", "--convention", "grib", status=2)


# ---- KNMI ----


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("GEO=0.5*PV+2.0", 7),
        ("GEO = 0.500000 * PV + -32.000000", -27),
        ("GEO=0.5*PV-31.5", -26.5),
        ("GEO=1e-01*PV", 1),
        ("GEO=PV+1", 11),
        (np.array(["GEO=-2*PV+0"], "S40"), -20),
    ],
    ids=str,
)
def test_knmi_formula(formula, expected):
    calibration = {
        "calibration_formulas": formula,
        "calibration_missing_data": [0],
        "calibration_out_of_image": [255],
    }
    source = write_knmi("in.h5", np.uint8([[0, 10, 255]]), calibration)
    assert_values(source, [[nan, expected, nan]])


def test_knmi_volume_has_formula_for_each_quantity():
    calibration = {"calibration_Z_formulas": "GEO=0.5*PV+1", "calibration_uZ_formulas": "GEO=2*PV"}
    for quantity, expected in ("Z", 6), ("uZ", 20):
        source = write_knmi("in.h5", np.uint16([[10]]), calibration, f"scan3/scan_{quantity}_data")
        assert_values(source, [[expected]])


@pytest.mark.parametrize("formula", ["GEO=10**((PV-109)/32)", "GEO=0.5*PV+1*PV", "GEO=", 0.5])
def test_knmi_other_formula_is_refused(formula):
    source = write_knmi("in.h5", np.uint8([[10]]), {"calibration_formulas": formula})
    assert "calibration_formulas" in run_refused_mean(source, 1)


# ---- BAG, NEON, MODIS and HDF-EOS5 ----


def test_bag_nodata_needs_no_fill_property():
    assert_values(write_bag("in.h5", np.float32([[-12.5, 1e6]])), [[-12.5, nan]])


def test_neon_scale_factor_divides():
    attrs = {"Scale_Factor": [10000.0], "Data_Ignore_Value": [-9999.0]}
    assert_values(write_neon("in.h5", np.int16([[[2500, -9999]]]), attrs), [[[0.25, nan]]])
    assert "Scale_Factor" in run_refused_mean(write_neon("in.h5", CUBE, {"Scale_Factor": 1e-4}), 1)
    assert_filtered_axes(write_neon("in.h5", CUBE, {}), [0, 1])


def test_modis_subtracts_offset_first():
    attributes = {
        "/": {"Slope_and_Offset_Usage_GLOSDS": "see the user guide"},
        "t": {"scale_factor": 4.0, "add_offset": -100.0, "calibrated_nt": 22, "_FillValue": -9},
    }
    write_tree("in.h5", {"t": np.int16([[5, -9]])}, attributes)
    assert_values("in.h5:/t", [[420, nan]])


@pytest.mark.parametrize("dataset", [EOS_GRID, EOS_SWATH])
def test_hdf_eos_packing_and_markers(dataset):
    attrs = {"ScaleFactor": [10.0], "Offset": [3.0], "MissingValue": [-5], "_FillValue": [-6]}
    assert_values(write_hdf_eos("in.h5", dataset, np.int16([[2, -5, -6]]), attrs), [[23, nan, nan]])


@pytest.mark.parametrize(
    ("dataset", "dimensions", "axes"),
    [
        (EOS_GRID, "XDim,YDim,nLevels", [0, 1]),
        (EOS_GRID, "nLevels,YDim,XDim", [1, 2]),
        (EOS_GRID, "YDim,nLevels,XDim", [0, 2]),
        (EOS_SWATH, "nTimes,nXtrack,nLayers", [0, 1]),
        (EOS_SWATH, "nTimes,nLayers,nXtrackFine", [0, 2]),
        (EOS_SWATH, "nTimes,nLayers,nWavelengths", [1, 2]),
    ],
)
def test_hdf_eos_axes_follow_dimension_list(dataset, dimensions, axes):
    attrs = {"ScaleFactor": [1.0], "Offset": [0.0]}
    source = write_hdf_eos("in.h5", dataset, CUBE, attrs, dimensions)
    assert_filtered_axes(source, axes)
    assert get_reading(source)["dimensions"] == dimensions.split(",")
    assert load_array("out.h5", "result").dtype == CUBE.dtype  # a neutral scale is no packing


# ---- Axes ----


@pytest.mark.parametrize(
    ("mode", "axes"), [(None, [0, 1]), ("INTERLACE_PIXEL", [0, 1]), ("INTERLACE_PLANE", [1, 2])]
)
def test_image_axes_follow_interlace_mode(mode, axes):
    attrs = {"CLASS": "IMAGE"} | ({"INTERLACE_MODE": mode} if mode else {})
    assert_filtered_axes(save_array("in.h5", CUBE, attrs), axes)


def test_bare_name_finds_vector_output_among_geolocation_fields():
    source = write_hdf_eos("in.h5", EOS_SWATH, np.arange(2.0), dimensions="nTimes")
    assert_values(source, [0, 1])


def write_cube(*dimension_attrs):
    coordinates = {
        name: (np.arange(size), attrs)
        for name, size, attrs in zip("abc", CUBE.shape, dimension_attrs, strict=True)
    }
    with netCDF4.Dataset(write_netcdf("in.nc", coordinates), "a") as file:
        file["field"][:] = CUBE
    return "in.nc:/field"


@pytest.mark.parametrize(
    ("dimension_attrs", "axes"),
    [
        (({"units": "degrees_east"}, {"units": "degree_N"}, {"units": "hPa"}), [0, 1]),
        (({"axis": "Y"}, {"axis": "T"}, {"axis": "X"}), [0, 2]),
        (({"standard_name": "projection_y_coordinate"}, {"units": "degreesE"}, {}), [0, 1]),
        (({"units": "degrees_north"}, {"axis": "Z"}, {"axis": "T"}), [1, 2]),
    ],
)
def test_default_axes_follow_cf_coordinates(dimension_attrs, axes):
    source = write_cube(*dimension_attrs)
    assert_filtered_axes(source, axes)
    assert_filtered_axes(source, [1, 2], "--convention", "cf")


def test_default_axes_follow_auxiliary_coordinates():
    source = write_cube({}, {}, {})
    with netCDF4.Dataset("in.nc", "a") as file:
        file.createVariable("lat", "f4", ("a", "b")).units = "degrees_north"
        file.createVariable("lon", "f4", ("a", "b")).units = "degrees_east"
        file["field"].coordinates = "c lon lat"
    assert_filtered_axes(source, [0, 1])


def test_axes_option_accepts_dimension_names():
    source = write_cube({"axis": "Y"}, {"axis": "X"}, {})
    assert_filtered_axes(source, [0, 2], "--axes", "a,c")
    assert_filtered_axes(source, [1, 2], "--axes", "b,-1")
    line = run_refused("filter", source, "no.h5", "--max", 3, "--axes", "a,lon", status=2)
    assert "lon" in line and "a, b, c" in line


# ---- Categories and angles ----


@pytest.mark.parametrize(
    ("dtype", "attrs", "cause"),
    [
        ("u1", {"flag_values": np.uint8([0, 1])}, "flag_values"),
        ("u1", {"Flag Masks": np.uint8([1, 2])}, "Flag Masks"),
        ("u1", {"flag_values": "0b, 1b"}, "flag_values"),
        ("u1", {"CLASS": "IMAGE", "IMAGE_SUBCLASS": "IMAGE_INDEXED"}, "IMAGE_INDEXED"),
        (h5py.enum_dtype({"land": 0, "sea": 1}, "u1"), {}, "enum"),
        ("f4", {"standard_name": "sea_water_velocity_to_direction"}, "to_direction"),
    ],
    ids=str,
)
def test_mean_of_categories_or_angles_is_refused(dtype, attrs, cause):
    save_array("in.h5", np.eye(3).astype(dtype), attrs)
    assert cause in run_refused_mean("in.h5")
    assert_values("in.h5:/data", np.eye(3), "--packing", "none")


@pytest.mark.parametrize(
    ("dtype", "attrs"),
    [(bool, {}), ("u1", {"flag_values": np.uint8([251, 254]), "valid_range": np.uint8([0, 250])})],
    ids=["boolean", "flags outside the valid range"],
)
def test_continuous_values_are_not_categories(dtype, attrs):
    assert "categorical" not in get_reading(save_array("in.h5", np.eye(3).astype(dtype), attrs))


def test_palette_of_radar_data_makes_no_categories():
    image = {"dataset2/data1/data": {"CLASS": "IMAGE", "IMAGE_SUBCLASS": "IMAGE_INDEXED"}}
    assert "categorical" not in get_reading(write_odim("in.h5", CUBE[0], RADAR, image))


def test_report_states_the_reading_of_info():
    source = write_odim("in.h5", CUBE[0], RADAR)
    report = json.loads(run_halotile("filter", source, "out.h5", "--box", 3, "--json").stdout)
    assert report["inputs"][0]["reading"] == get_reading(source)
    assert get_reading(source) == {
        "convention": "odim",
        "axes": [0, 1],
        "axes_from": "default",
        "packing": {"scale": 0.5, "offset": -30, "from": "gain of /dataset2/data1/what"},
        "nodata": [255, 0],
        "nodata_from": ["nodata of /dataset2/data1/what", "undetect of /dataset2/data1/what"],
    }
