"""Preview images, decoded by Pillow."""

import json
import os
from pathlib import Path

import h5py
import numpy as np
import pytest
from harness import run_halotile, run_refused, save_array
from PIL import Image

MAX_LEVEL, MISSING = 254, 255


def render_preview(data, *arguments, attrs=None, name="out.png", **storage):
    """Returns the image's palette indices and the report."""
    save_array("in.h5", data, attrs, **storage)
    process = run_halotile("preview", "in.h5", name, "--force", "--no-sync", "--json", *arguments)
    with Image.open(name) as image:
        return np.array(image), json.loads(process.stdout)


def read_palette(colors):
    render_preview(np.zeros((1, 1)), "--colors", colors)
    with Image.open("out.png") as image:
        return np.array(image.getpalette(), float).reshape(256, 3)


def compute_overlaps(pixels, element_count):
    edges = np.arange(pixels + 1)[:, None] * element_count / pixels
    element = np.arange(element_count)
    return np.clip(np.minimum(edges[1:], element + 1) - np.maximum(edges[:-1], element), 0, None)


def compute_area_means(data, shape):
    row_weights, column_weights = (
        compute_overlaps(shape[0], data.shape[0]),
        compute_overlaps(shape[1], data.shape[1]).T,
    )
    with np.errstate(invalid="ignore"):
        return (
            row_weights
            @ np.nan_to_num(data)
            @ column_weights
            / (row_weights @ ~np.isnan(data) @ column_weights)
        )


@pytest.mark.parametrize("name", ["out.png", "out.bmp", "OUT.PNG"])
def test_small_case_pixel_by_pixel(name):
    data = np.array([[0, 127, 254], [-5, np.nan, 999], [np.inf, -np.inf, 10.4]], np.float32)
    levels, report = render_preview(data, "--range", "0,254", "--colors", "gray", name=name)
    assert levels.tolist() == [[0, 127, 254], [0, MISSING, 254], [254, 0, 10]]
    assert report["missing_pixels"] == 1
    with Image.open(name) as image:
        assert image.format == name[-3:].upper()
        colors = image.convert("RGB")
    assert colors.getpixel((0, 0)) == (0, 0, 0)
    assert colors.getpixel((2, 0)) == (255, 255, 255)
    assert colors.getpixel((1, 1)) == (214, 60, 160)


@pytest.mark.parametrize("seed", range(8))
def test_pixels_are_area_means_of_valid_elements(seed):
    random = np.random.default_rng(seed)
    rows, cols = random.integers(20, 700, 2)
    data = random.random((rows, cols)) / 2 + np.linspace(0, 0.5, cols)
    data[random.random(data.shape) < 0.2] = np.nan
    data[: rows // 3, : cols // 3] = np.nan
    data = data.astype(["f4", "f8"][seed % 2])
    top, left = random.integers(0, 15, 2)
    size = random.integers(3, max(rows - top, cols - left - 1))
    region = f"{top}:,{left}:{cols - 1}"
    levels, _ = render_preview(data, "--size", size, "--range", "0,1", "--region", region)
    assert max(levels.shape) == size
    means = compute_area_means(data[top:, left:-1], levels.shape)
    assert np.array_equal(levels == MISSING, np.isnan(means))
    assert np.nanmax(np.abs(levels - means * MAX_LEVEL)) <= 0.5001


def test_image_is_independent_of_bands(device):
    """Huge elements that cancel would expose any change in the order of the additions."""
    random = np.random.default_rng(1)
    data = random.random((1500, 1100))
    data[::50, ::9], data[17::50, ::9] = 1e15, -1e15
    levels, report = render_preview(data, "--size", 30, "--devices", "cpu", "--threads", 1)
    for options in (["--band-rows", 1, "--threads", 4], ["--band-rows", 333], ["--memory", "12M"]):
        again, other_report = render_preview(
            data, "--size", 30, "--devices", device, *options, chunks=(70, 90)
        )
        assert np.array_equal(again, levels)
        assert other_report["range"] == report["range"]


@pytest.mark.parametrize("options", [[], ["--size", 1700], ["--range", "0.2,0.9"]])
def test_image_is_independent_of_strips(options):
    data = np.random.default_rng(2).random((1300, 1000), np.float32)
    whole, report = render_preview(data, *options)
    strips, other_report = render_preview(data, *options, "--memory", "16M")
    assert np.array_equal(strips, whole)
    assert other_report["range"] == report["range"]


@pytest.mark.parametrize(
    ("shape", "expected"),
    [((30, 40), (30, 40)), ((3000, 300), (1024, 102)), ((2, 9000), (1, 1024)), ((50,), (1, 50))],
)
def test_default_size_shrinks_but_never_enlarges(shape, expected):
    assert render_preview(np.zeros(shape, "u1"))[0].shape == expected


def test_frame_and_region_enlarged():
    stack = np.arange(3 * 6 * 7, dtype="i2").reshape(3, 6, 7)
    levels, _ = render_preview(
        stack, "--frame", 2, "--region", "1:3,2:6", "--size", 12, "--range", "0,254"
    )
    assert np.array_equal(levels, np.kron(stack[2, 1:3, 2:6], np.ones((3, 3))))


def test_region_at_end_of_huge_dataset():
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("data", (10**6, 10**6), "u1", chunks=(100, 100))[-2:, -2:] = 200
    corner = ["--region", "999996:,999996:", "--size", 2, "--range", "0,254"]
    run_halotile("preview", "in.h5", "out.png", *corner)
    with Image.open("out.png") as image:
        assert np.array(image).tolist() == [[0, 0], [0, 200]]


def test_nodata_does_not_affect_range():
    levels, report = render_preview(np.array([[10, 20, 2**32 - 1]], "u4"), "--nodata", 2**32 - 1)
    assert report["range"] == [10, 20]
    assert levels.tolist() == [[0, MAX_LEVEL, MISSING]]


@pytest.mark.parametrize(("dtype", "nodata"), [("u4", 2**32 - 1), ("i2", -(2**15))])
def test_undeclared_nodata_gives_hint(dtype, nodata):
    save_array("in.h5", np.array([[10, 20, nodata]], dtype))
    assert f"--nodata {nodata}" in run_halotile("preview", "in.h5", "raw.png").stderr
    assert "hint" not in run_halotile("preview", "in.h5", "out.png", "--nodata", nodata).stderr


def test_packed_elements_are_unpacked():
    attrs = {"scale_factor": 0.5, "add_offset": 100.0, "_FillValue": np.int16(-1)}
    levels, report = render_preview(np.array([[0, 4, -1]], "i2"), attrs=attrs)
    assert report["range"] == [100, 102]
    assert levels.tolist() == [[0, MAX_LEVEL, MISSING]]


def test_outliers_do_not_reduce_contrast():
    data = np.random.default_rng(3).random((400, 400))
    data[::40, ::40] = 1e30
    assert render_preview(data)[1]["range"] == pytest.approx([0.01, 0.99], abs=0.005)


def test_single_nonzero_element_is_visible():
    data = np.zeros((100, 100))
    data[5, 7] = 3
    assert np.array_equal(render_preview(data)[0], data / 3 * MAX_LEVEL)


def test_small_differences_on_large_offset_are_visible():
    levels, _ = render_preview(1e12 + np.tile([0, 0, 0.5, 0.5], (2, 1)), "--size", 2)
    assert levels.tolist() == [[0, MAX_LEVEL]]


@pytest.mark.parametrize(("value", "level"), [(0.1, 127), (0, 127), (np.nan, MISSING)])
def test_constant_array_has_one_color(value, level):
    assert np.unique(render_preview(np.full((301, 517), value), "--size", 97)[0]).tolist() == [
        level
    ]


def test_diverging_colors_are_centred_on_zero():
    levels, report = render_preview(np.array([[-1.0, 0, 127]]), "--colors", "diverging")
    assert report["range"] == [-127, 127]
    assert levels.tolist() == [[126, 127, MAX_LEVEL]]


@pytest.mark.parametrize("colors", ["aurora", "heat", "gray", "diverging"])
def test_lightness_is_monotonic_and_missing_color_is_distinct(colors):
    entries = read_palette(colors)
    luminance = (entries[:MISSING] / 255) ** 2.2 @ [0.2126, 0.7152, 0.0722]
    ramps = [luminance[:128], luminance[:126:-1]] if colors == "diverging" else [luminance]
    for ramp in ramps:
        assert np.all(np.diff(ramp[::6]) >= 0)
        assert ramp[-1] - ramp[0] > 0.7
    assert np.abs(np.diff(entries[:MISSING], axis=0)).max() <= 16
    assert np.linalg.norm(entries[:MISSING] - entries[MISSING], axis=1).min() > 60


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        (["out.jpg"], ".png or .bmp"),
        (["out.png", "--colors", "plaid"], "gray"),
        (["out.png", "--frame", 2], "0 to 1"),
        (["out.png", "--region", "4:5,0:9"], "length is 4"),
        (["out.png", "--region", "2:2,0:1"], "--region"),
        (["out.png", "--region", "0:1.5,0:1"], "--region"),
        (["out.png", "--region", "0:nan,0:1"], "--region"),
        (["out.png", "--region", ":,:,:"], "--slice"),
        (["out.png", "--slice", "w=0"], "named w"),
        (["out.png", "--slice", "3=0"], "no axis 3"),
        (["out.png", "--slice", "1=4"], "0 to 3"),
        (["out.png", "--slice", "1"], "AXIS=N"),
        (["out.png", "--slice", "1=0,2=0"], "two of"),
        (["out.png", "--slice", "0=0", "--frame", 1], "not both"),
        (["out.png", "--axes", "1"], "two axes"),
        (["out.png", "--log", "--range", "0,1"], "above 0"),
        (["out.png", "--range", "2,1"], "--range"),
        (["out.png", "--range", "0,inf"], "--range"),
        (["out.png", "--size", 0], "--size"),
        (["out.png", "--size", 200001], "200000"),
        (["out.bmp", "--size", 200000], ".png"),
        (["out.png", "--gaussian", 2], "--gaussian"),
    ],
)
def test_invalid_options_are_rejected(arguments, expected_text):
    save_array("in.h5", np.zeros((2, 4, 8)))
    assert expected_text in run_refused("preview", "in.h5", *arguments, status=2)


def test_existing_file_is_kept_without_force():
    save_array("in.h5", np.zeros((4, 8)))
    Path("out.png").write_text("mine")
    assert "--force" in run_refused("preview", "in.h5", "out.png", status=1)
    assert Path("out.png").read_text() == "mine"


def test_no_input_is_replaced_even_with_force():
    before = Path(save_array("source.png", np.zeros((4, 8)))).read_bytes()
    with h5py.File("in.h5", "w") as file:
        file["data"] = h5py.ExternalLink("source.png", "/data")
    os.link("source.png", "alias.png")
    for source, image_name in [("source.png", "alias.png"), ("in.h5:/data", "source.png")]:
        assert "input" in run_refused("preview", source, image_name, "--force", status=2)
    assert Path("source.png").read_bytes() == before


def test_missing_directory_is_named():
    save_array("in.h5", np.zeros((4, 8)))
    assert "nowhere/out.png" in run_refused("preview", "in.h5", "nowhere/out.png", status=1)


@pytest.mark.parametrize(
    "attrs", [{"flag_values": np.uint8([0, 100, 200])}, {"standard_name": "wind_from_direction"}]
)
def test_classes_and_angles_are_sampled(attrs):
    data = np.random.default_rng(4).integers(0, 3, (905, 1505), "u1") * 100
    options = ("--size", 500, "--range", "0,254", "--region", "5:,5:", "--band-rows", 40)
    assert np.array_equal(render_preview(data, *options, attrs=attrs)[0], data[6::3, 6::3])


def test_default_axes_are_spatial():
    data = np.arange(60, dtype="u1").reshape(4, 5, 3)
    attrs = {"CLASS": b"IMAGE", "INTERLACE_MODE": b"INTERLACE_PIXEL"}
    levels, _ = render_preview(data, "--frame", 1, "--range", "0,254", attrs=attrs)
    assert np.array_equal(levels, data[..., 1])
