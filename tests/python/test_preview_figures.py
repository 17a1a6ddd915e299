"""Previews of slices and maps, and their labels."""

import json

import netCDF4
import numpy as np
import pytest
from harness import run_halotile, run_refused, save_array
from PIL import Image

FOREGROUND, BACKGROUND = 63, 191
LEVELS = ("--range", "0,254")


def render_file(name, *arguments):
    process = run_halotile("preview", name, "out.png", "--force", "--no-sync", "--json", *arguments)
    with Image.open("out.png") as image:
        report = json.loads(process.stdout)
        assert image.size == (report["output"]["width"], report["output"]["height"])
        return np.array(image), report


def save_grid(values, **coordinates):
    with netCDF4.Dataset("in.nc", "w") as file:
        for name, positions in coordinates.items():
            file.createDimension(name, len(positions))
            file.createVariable(name, "f8", name)[:] = positions
        file.createVariable("data", "f4", tuple(coordinates))[:] = values
    return "in.nc"


def test_slice_along_each_axis():
    volume = np.arange(2 * 4 * 5 * 6).reshape(2, 4, 5, 6)
    save_grid(volume, t=range(2), z=range(4), row=range(5), column=range(6))
    for text, expected in [
        ("z=2", volume[0, 2]),
        ("t=1,row=3", volume[1, :, 3]),
        ("-1=-2, 0=1", volume[1, :, :, -2]),
        ("row=1,column=2", volume[:, :, 1, 2]),
    ]:
        np.testing.assert_array_equal(render_file("in.nc", f"--slice={text}", *LEVELS)[0], expected)
    assert "t, z, row, column" in run_refused("preview", "in.nc", "a.png", "--slice=y=0", status=2)


@pytest.mark.parametrize("latitudes", [[30, 20, 10], [60, 20, 10]], ids=["even", "uneven"])
@pytest.mark.parametrize("row_step", [1, -1])
@pytest.mark.parametrize("column_step", [1, -1])
@pytest.mark.parametrize("is_transposed", [False, True])
def test_map_has_north_up_and_east_right(latitudes, row_step, column_step, is_transposed):
    expected = np.arange(12).reshape(3, 4)
    stored = expected[::row_step, ::column_step]
    axes = {"lat": latitudes[::row_step], "lon": [0, 1, 2, 3][::column_step]}
    if is_transposed:
        stored, axes = stored.T, dict(reversed(axes.items()))
    save_grid(stored, **axes)
    np.testing.assert_array_equal(render_file("in.nc", *LEVELS)[0], expected)
    np.testing.assert_array_equal(render_file("in.nc", "--as-stored", *LEVELS)[0], stored)
    part = render_file("in.nc", "--region", ":2,1:", *LEVELS)[0]
    assert sorted(part.flat) == sorted(stored[:2, 1:].flat)


def test_reversed_rows_in_strips():
    values = np.random.default_rng(0).integers(0, 255, (900, 1000))
    save_grid(values, lat=np.linspace(-45, 45, 900), lon=np.arange(1000) / 10)
    np.testing.assert_array_equal(render_file("in.nc", "--memory", "6M", *LEVELS)[0], values[::-1])


def test_log_scale():
    save_array("in.h5", np.array([[1, 10, 100, 0, -5, np.nan]]))
    levels, report = render_file("in.h5", "--log", "--range", "1,100")
    assert levels.tolist() == [[0, 127, 254, 0, 0, 255]]
    assert report["range"] == pytest.approx([1, 100])
    assert render_file("in.h5", "--log")[1]["range"] == pytest.approx([1, 100])
    save_array("in.h5", np.array([[1e-15, 100]]))
    assert render_file("in.h5", "--log")[1]["range"] == pytest.approx([1e-4, 100])


def test_ticks_lie_at_round_coordinates():
    save_grid(np.full((200, 400), 7), lat=np.arange(200) / 10 + 1, lon=np.arange(400) / 10 - 2)
    levels, _ = render_file("in.nc", "--ticks", *LEVELS)
    rows, columns = np.nonzero(levels == 7)
    assert rows.size == 200 * 400
    top, left = rows.min(), columns.min()
    tick_columns = np.flatnonzero(levels[top + 203] == FOREGROUND) - left
    tick_rows = np.flatnonzero(levels[top : top + 200, left - 3] == FOREGROUND)
    assert (tick_columns / 10 - 2).tolist() == [0, 10, 20, 30]
    assert ((199 - tick_rows) / 10 + 1).tolist() == [20, 15, 10, 5]


def test_colorbar_spans_the_levels():
    save_array("in.h5", np.zeros((300, 20)))
    levels, _ = render_file("in.h5", "--colorbar", *LEVELS)
    bar = levels[:, (levels == 254).any(axis=0)][:, 0]
    bar = bar[~np.isin(bar, (FOREGROUND, BACKGROUND))].astype(int)
    assert (bar.size, bar[0], bar[-1]) == (300, 254, 0)
    assert (np.diff(bar) <= 0).all()


def test_title_is_drawn_by_character():
    save_array("in.h5", np.zeros((4, 4)))
    micro, ascii_text = (render_file("in.h5", "--title", title)[0] for title in ("5 µm", "5 um"))
    assert micro.shape == ascii_text.shape
    assert (micro != ascii_text).any()


@pytest.mark.parametrize("value", [0, 1e308, np.nan])
def test_labels_of_degenerate_arrays(value):
    save_array("in.h5", np.array([value, -value]))
    levels, _ = render_file("in.h5", "--ticks", "--colorbar", "--title", "x" * 1000)
    assert (levels == FOREGROUND).any()
