"""GDAL and xarray place every element of an output where they placed it in the input."""

import netCDF4
import numpy as np
import pytest
from harness import run_halotile
from tiff_files import UTM, make_values, open_raster, rasterio, run_job, save_raster, tifffile

pyproj = pytest.importorskip("pyproj")
xarray = pytest.importorskip("xarray")
Affine = rasterio.Affine

USER_DEFINED = [
    "+proj=tmerc +lat_0=10 +lon_0=13 +k=0.9991 +x_0=300000 +y_0=-5 +ellps=bessel",
    "+proj=lcc +lat_0=39 +lon_0=-96 +lat_1=33 +lat_2=45 +x_0=1000 +datum=NAD83 +units=us-ft",
    "+proj=lcc +lat_0=46 +lat_1=46 +lon_0=2 +k_0=0.9998 +x_0=600000 +ellps=clrk80 +pm=paris",
    "+proj=aea +lat_0=23 +lon_0=-95 +lat_1=29 +lat_2=44 +datum=WGS84",
    "+proj=laea +lat_0=50 +lon_0=11 +x_0=4000 +y_0=3000 +ellps=GRS80",
    "+proj=stere +lat_0=-90 +lat_ts=-70.5 +lon_0=20 +datum=WGS84",
    "+proj=stere +lat_0=90 +k=0.99 +lon_0=-40 +datum=WGS84",
    "+proj=sterea +lat_0=52 +lon_0=5 +k=0.9999 +ellps=bessel +towgs84=565,50,465,0.4,0.3,1.8,4",
    "+proj=merc +lat_ts=20 +lon_0=100 +datum=WGS84",
    "+proj=sinu +R=6371007.181",
    "+proj=cea +lat_ts=31 +lon_0=3 +datum=WGS84",
    "+proj=eqc +lat_ts=10 +lon_0=180 +R=3396190",
    "+proj=omerc +lat_0=4 +lonc=115 +alpha=53 +gamma=52 +k=0.9998 +x_0=590 +ellps=intl",
    "+proj=utm +zone=33 +south +ellps=intl",
    "+proj=longlat +a=3396190 +b=3376200",
    "+proj=geos +lon_0=-75 +h=35786023 +sweep=x +ellps=GRS80",
    "+proj=moll +lon_0=10 +datum=WGS84",
]


def get_geographic_position(crs):
    """The longitude from Greenwich, the latitude and the ellipsoid of one point."""
    crs = pyproj.CRS(crs)
    crs = crs.source_crs if crs.is_bound else crs
    point = (12, 34) if crs.is_geographic else (412000, 234000)
    x, y = pyproj.Proj(crs)(*point, inverse=True)
    meridian = np.degrees(crs.prime_meridian.longitude * crs.prime_meridian.unit_conversion_factor)
    return [x, y, meridian, crs.ellipsoid.semi_major_metre, crs.ellipsoid.semi_minor_metre]


def assert_same_crs(actual, expected):
    np.testing.assert_allclose(
        get_geographic_position(actual), get_geographic_position(expected), rtol=1e-9, atol=1e-9
    )


def read_grid(path):
    with open_raster(path) as raster:
        return raster.crs, raster.transform


def read_grid_mapping(path):
    with netCDF4.Dataset(path) as file:
        return vars(file[file["data"].grid_mapping])


@pytest.mark.parametrize("crs", ["EPSG:32633", "EPSG:4326", "EPSG:2263", *USER_DEFINED])
def test_crs_passes_through_netcdf(crs):
    transform = Affine(0.25, 0, 10, 0, -0.5, 50)
    save_raster("in.tif", make_values((6, 7)), crs=crs, transform=transform)
    run_job("convert", "in.tif", "middle.nc")
    mapping = read_grid_mapping("middle.nc")
    assert_same_crs(mapping["crs_wkt"], crs)
    assert pyproj.CRS(mapping["crs_wkt"]).is_bound == ("towgs84" in crs)
    if "grid_mapping_name" in mapping:
        parameters = {k: v for k, v in mapping.items() if k not in ("crs_wkt", "spatial_ref")}
        if pyproj.CRS(crs).axis_info[0].unit_name in ("metre", "degree"):
            assert_same_crs(pyproj.CRS.from_cf(parameters), crs)
    else:
        assert any(word in crs for word in ("k_0", "sterea", "eqc", "omerc", "moll"))
    run_job("convert", "middle.nc", "out.tif")
    result_crs, result_transform = read_grid("out.tif")
    assert result_transform.almost_equals(transform, 1e-9)
    assert_same_crs(result_crs.to_wkt(), crs)
    if crs.startswith("EPSG"):
        assert result_crs.to_string() == crs


def save_netcdf(mapping, y=(5.0, 3.0, 1.0), units="m"):
    coordinates = {
        name: (
            name,
            list(values),
            {"units": units, "standard_name": f"projection_{name}_coordinate"},
        )
        for name, values in (("x", (10.0, 20.0, 30.0, 40.0)), ("y", y))
    }
    data = (("y", "x"), make_values((3, 4)), {"grid_mapping": "crs"})
    xarray.Dataset({"data": data, "crs": ((), 0, mapping)}, coordinates).to_netcdf("in.nc")


@pytest.mark.parametrize("index", [0, 3, 4, 5, 6, 8, 9, 10, 13, 15])
def test_cf_parameters_without_wkt(index):
    mapping = pyproj.CRS(USER_DEFINED[index]).to_cf()
    del mapping["crs_wkt"]
    save_netcdf(mapping)
    run_job("convert", "in.nc", "out.tif")
    crs, transform = read_grid("out.tif")
    assert_same_crs(crs.to_wkt(), USER_DEFINED[index])
    assert transform == Affine(10, 0, 5, 0, -2, 6)


def test_rotated_pole():
    mapping = {
        "grid_mapping_name": "rotated_latitude_longitude",
        "grid_north_pole_latitude": 39.25,
        "grid_north_pole_longitude": -162.0,
    }
    save_netcdf(mapping, units="degrees")
    run_job("convert", "in.nc", "out.tif")
    positions = [
        pyproj.Transformer.from_crs(crs, "EPSG:4326", always_xy=True).transform(10, 5)
        for crs in (
            read_grid("out.tif")[0].to_wkt(version="WKT2_2019"),
            pyproj.CRS.from_cf(mapping),
        )
    ]
    np.testing.assert_allclose(*positions)


def test_ascending_rows_stay_in_order():
    save_netcdf({"crs_wkt": pyproj.CRS(32633).to_wkt()}, y=(1.0, 3.0, 5.0))
    run_job("convert", "in.nc", "out.tif")
    with open_raster("out.tif") as raster:
        assert (raster.crs.to_epsg(), raster.xy(2, 1)) == (32633, (20, 5))
        np.testing.assert_array_equal(raster.read(1), make_values((3, 4)))


def test_uneven_coordinates_are_reported_and_kept():
    save_netcdf({"crs_wkt": pyproj.CRS(32633).to_wkt()}, y=(1.0, 3.0, 9.0))
    assert "georeferencing" in str(run_job("convert", "in.nc", "out.tif")["not_carried"])
    assert read_grid("out.tif")[1].is_identity
    run_job("convert", "out.tif", "back.nc")
    assert list(xarray.load_dataset("back.nc").y) == [1, 3, 9]


def test_time_series_passes_through_tiff():
    coordinates = {
        "time": xarray.date_range("2020-01-01", periods=3),
        "level": ("level", np.array([850, 500], "i4"), {"units": "hPa"}),
        "lat": ("lat", [50.0, 49.5], {"units": "degrees_north"}),
        "lon": ("lon", [0.0, 1.0, 2.0], {"units": "degrees_east"}),
    }
    attributes = {"units": "K", "long_name": "temperature", "weights": [1.5, 2], "run": 3}
    data = (tuple(coordinates), make_values((3, 2, 2, 3)), attributes)
    source = xarray.Dataset({"t": data}, coordinates, {"title": "a test", "version": 2})
    source.to_netcdf("in.nc")
    run_job("convert", "in.nc", "out.tif")
    with open_raster("out.tif") as raster:
        assert (raster.count, raster.crs.to_epsg(), raster.xy(1, 2)) == (6, 4326, (2, 49.5))
    run_job("convert", "out.tif", "back.nc")
    result = xarray.load_dataset("back.nc")
    xarray.testing.assert_equal(result["data"], source["t"])
    np.testing.assert_equal({name: result["data"].attrs[name] for name in attributes}, attributes)
    assert (result.title, result.version) == ("a test", 2)


@pytest.mark.parametrize("raster_type", ["Area", "Point"])
@pytest.mark.parametrize(
    "transform", [UTM["transform"], Affine(30, 4, 100, 5, -20, 900), Affine(2, 0, 7, 0, 3, 9)]
)
def test_transform_follows_the_grid(transform, raster_type):
    tags = {"AREA_OR_POINT": raster_type}
    save_raster("in.tif", make_values((20, 30)), crs="EPSG:32633", transform=transform, tags=tags)
    cropped = Affine(*(np.reshape(transform, (3, 3)) @ [[1, 0, 6], [0, 1, 4], [0, 0, 1]]).flat[:6])
    for options, expected in (
        (["--gaussian", 1], transform),
        (["--region", "4:20,6:30"], cropped),
        (["--bin", "2,3"], Affine(*(np.reshape(transform, (3, 3)) * [3, 2, 1]).flat[:6])),
    ):
        run_job("filter", "in.tif", "out.tif", *options)
        with open_raster("out.tif") as raster:
            assert (raster.crs.to_epsg(), raster.transform) == (32633, expected)
            assert raster.tags()["AREA_OR_POINT"] == raster_type
    run_job("convert", "in.tif", "middle.nc")
    run_job("convert", "middle.nc", "out.tif")
    assert read_grid("out.tif")[1].almost_equals(transform, 1e-9)


def test_vertical_crs():
    profile = UTM | {"crs": "EPSG:32633+5773"}
    save_raster("in.tif", make_values((6, 7), "int16"), **profile)
    with tifffile.TiffFile("in.tif", mode="r+") as file:
        file.pages[0].tags["ModelPixelScaleTag"].overwrite((30.0, 30.0, 0.5))
    run_job("convert", "in.tif", "copy.tif")
    run_job("convert", "in.tif", "middle.nc")
    run_job("convert", "middle.nc", "converted.tif")
    run_job("filter", "in.tif", "filtered.tif", "--box", 1)
    for name, scale in (
        ("in.tif", 0.5),
        ("copy.tif", 0.5),
        ("converted.tif", 0.5),
        ("filtered.tif", 1),
    ):
        with open_raster(name) as raster:
            assert raster.crs == read_grid("in.tif")[0]
            assert (raster.scales, raster.offsets) == ((scale,), (0,))


def test_control_points_follow_the_grid():
    points = [
        rasterio.control.GroundControlPoint(r, c, 10 + c, 50 - r)
        for r, c in [(4, 6), (9, 0), (0, 8)]
    ]
    save_raster("in.tif", make_values((20, 30)), gcps=points, crs="EPSG:4326")
    run_job("filter", "in.tif", "out.tif", "--bin", 2)
    with open_raster("out.tif") as raster:
        result, crs = raster.gcps
    assert crs.to_epsg() == 4326
    assert [(p.row, p.col, p.x) for p in result] == [(p.row / 2, p.col / 2, p.x) for p in points]
    assert "control points" in str(run_job("convert", "in.tif", "out.nc")["not_carried"])


def test_proj_is_not_loaded_from_tiff_to_tiff():
    save_raster("in.tif", make_values((6, 7)), **UTM)
    for name, is_loaded in ("out.tif", False), ("out.nc", True):
        done = run_halotile("convert", "in.tif", name, env={"LD_DEBUG": "files"})
        assert ("libproj" in done.stderr) == is_loaded
