"""Inputs that filters commonly get wrong, along either axis and in short bands."""

import os
from dataclasses import dataclass, field

import h5py
import numpy as np
import pytest
from harness import filter_values, load_array, run_halotile, save_array
from scipy import ndimage

NAN, INF = np.nan, np.inf


@dataclass
class LineCase:
    """In `steps`, {N} is a window of N along the line, and {taps} the option for taps along it."""

    values: list
    steps: str
    expected: list
    dtype: str = "float32"
    attrs: dict = field(default_factory=dict)

    def build_arguments(self, axis):
        windows = [f"{size},1" if axis == "y" else f"1,{size}" for size in range(10)]
        return self.steps.format(*windows, taps=f"--taps-{axis}", axis=axis).split()


def build_unit_taps(count):
    return "{taps} " + ",".join("1" * count)


WITH_NODATA = [10, 20, -9, 40, 50]
LINE_CASES = {
    "nan skipped": LineCase([1, 1, NAN, 1, 1, 1, 1, 1], "--box {3}", [1, 1, NAN, 1, 1, 1, 1, 1]),
    "nan spread": LineCase(
        [1, 1, NAN, 1, 1, 1, 1, 1], "--box {3} --missing spread", [1, NAN, NAN, NAN, 1, 1, 1, 1]
    ),
    "max fills": LineCase([5, NAN, 1, 2, 3], "--max {3} --missing fill", [5, 5, 2, 3, 3]),
    "max spreads": LineCase([5, NAN, 1, 2, 3], "--max {3} --missing spread", [NAN, NAN, NAN, 3, 3]),
    "fill value skipped": LineCase(
        WITH_NODATA,
        "--box {3}",
        [40 / 3, 15, NAN, 45, 140 / 3],
        "int16",
        {"_FillValue": np.int16(-9)},
    ),
    "fill value filled": LineCase(
        WITH_NODATA, "--box {3} --missing fill --nodata -9", [40 / 3, 15, 30, 45, 140 / 3]
    ),
    "no valid cell": LineCase([NAN] * 3, "--box {3} --missing fill", [NAN] * 3),
    "missing element under a derivative": LineCase(
        [1000, 1000, NAN, 1000, 1000], "{taps} -1,0,1", [0, NAN, NAN, NAN, 0]
    ),
    "nodata before conversion": LineCase(
        [10, 4294967295, 20, 30], "--box {3} --nodata 4294967295", [10, NAN, 25, 80 / 3], "uint32"
    ),
    "near a nodata value": LineCase(
        [4294967200], "--box {3} --nodata 4294967295", [4294967200], "uint32"
    ),
    "wrap across bands": LineCase([*range(8)], "--max {3} --edge wrap", [7, 2, 3, 4, 5, 6, 7, 7]),
    "short last band": LineCase(
        [*range(11)], build_unit_taps(5), [4, 6, 10, 15, 20, 25, 30, 35, 40, 44, 46]
    ),
    "long reflect": LineCase([1, 2, 4], build_unit_taps(9), [24, 21, 18]),
    "long mirror": LineCase([1, 2, 4], build_unit_taps(9) + " --edge mirror", [19, 20, 22]),
    "long nearest": LineCase([1, 2, 4], build_unit_taps(9) + " --edge nearest", [19, 22, 25]),
    "long wrap": LineCase([1, 2, 4], build_unit_taps(9) + " --edge wrap", [21, 21, 21]),
    "long zero": LineCase([1, 2, 4], build_unit_taps(9) + " --edge zero", [7, 7, 7]),
    "mirror of one element": LineCase([2], build_unit_taps(3) + " --edge mirror", [6]),
    "halos add up": LineCase(
        [0, 0, 0, 9, 0, 0, 0, 0], "--box {3} --box {3}", [0, 1, 2, 3, 2, 1, 0, 0]
    ),
    "integer mean rounds": LineCase(
        [0, 0, 0, 1, 1, 1, 1, 1, 1, 0, 0, 0],
        "--taps 1 --box {6} --dtype uint8",
        [0, 0, 0, 0, 1, 1, 1, 1, 1, 0, 0, 0],
        "uint8",
    ),
    "no residue": LineCase([0.1, 0.7, 0.2, 0, 0, 0], "--box {3}", [0.3, 1 / 3, 0.3, 0.2 / 3, 0, 0]),
    "background": LineCase([10, 10, 40], "{taps} -1/3,2/3,-1/3", [0, -10, 10], "uint16"),
    "signed derivative": LineCase([100, 100, 0, 0], "--sobel {axis}", [0, -400, -400, 0], "uint8"),
    "infinity is data": LineCase([1, 1, INF, 1, 1], "--box {3}", [1, INF, INF, INF, 1]),
    "range in physical units": LineCase(
        [50, 200],
        "--box {1}",
        [0.5, NAN],
        "int16",
        {"scale_factor": 0.01, "valid_range": [0.0, 1.0]},
    ),
    "even taps": LineCase([0, 0, 1, 0, 0], "{taps} 1,2", [0, 1, 2, 0, 0]),
    "even taps unflipped": LineCase([0, 0, 1, 0, 0], "{taps} 1,2 --correlate", [0, 0, 2, 1, 0]),
    "sigma zero": LineCase([1, 2, 4], "--gaussian 0", [1, 2, 4]),
    "big-endian": LineCase([1, 2, 4], build_unit_taps(3), [4, 7, 10], ">f4"),
}


def check_line(line, axis, *options):
    def tile_line(values):
        values = np.tile(values, (3, 1))
        return values.T if axis == "y" else values

    values = tile_line(np.array(line.values, line.dtype)).astype(line.dtype)
    actual = filter_values(
        values, *line.build_arguments(axis), "--verify", "all", *options, attrs=line.attrs
    )
    rounding = 1e-6 if "/" in line.steps else 0
    np.testing.assert_allclose(actual, tile_line(line.expected), rtol=1e-6, atol=rounding)


@pytest.mark.parametrize("name", LINE_CASES)
def test_line_case_along_y(name, device):
    check_line(
        LINE_CASES[name], "y", "--devices", device, "--band-rows", 4 + (name == "short last band")
    )


@pytest.mark.parametrize("name", LINE_CASES)
def test_line_case_in_single_row_bands(name):
    for axis in "yx":
        check_line(LINE_CASES[name], axis, "--devices", "cpu", "--band-rows", 1)


@pytest.mark.parametrize("sigma", [0.5, 2])
def test_laplacian_of_constant_is_zero(sigma, device):
    actual = filter_values(np.full((9, 9), 1000, "f4"), "--laplacian", sigma, "--devices", device)
    assert abs(actual).max() < 1e-3


def test_gradient_of_small_sigma_is_unbiased(device):
    ramp = np.tile(np.arange(21, dtype="f4"), (21, 1))
    actual = filter_values(np.stack([ramp, ramp.T]), "--gradient", 0.5, "--devices", device)
    np.testing.assert_allclose(actual[:, 2:-2, 2:-2], 1, rtol=1e-5)


@pytest.mark.parametrize("axis", "yx")
def test_long_sum_meets_error_bound(axis, device):
    values = np.full((9000, 2) if axis == "y" else (2, 9000), 0.1, "f4")
    actual = filter_values(
        values, "--box", "8193,1" if axis == "y" else "1,8193", "--devices", device
    )
    np.testing.assert_allclose(actual, 0.1, rtol=0, atol=1e-6)


def test_huge_value_affects_only_its_box_windows(device):
    values = np.zeros((90, 90), "f4")
    values[20, 20], values[21, 21] = -3.4e38, 0.7
    actual = filter_values(values, "--box", 25, "--devices", device, "--verify", "all")
    assert actual[20, 20] < -1e35
    assert not actual[34:].any() and not actual[:, 34:].any()


def test_taps_far_longer_than_the_array(device):
    actual = filter_values(np.full((8, 8), 7, "f4"), "--gaussian", 250, "--devices", device)
    np.testing.assert_allclose(actual, 7, rtol=1e-5)


@pytest.mark.parametrize("shape", [(524281, 3), (70000, 1, 3)])
def test_row_or_frame_count_over_cuda_grid_limit(shape, device):
    values = np.broadcast_to(np.float32([1, 2, 4]), shape)
    actual = filter_values(values, "--taps-x", "1,1,1", "--devices", device)
    assert (actual == [4, 7, 10]).all()


def test_frames_do_not_mix(device):
    values = np.broadcast_to(np.float32([100, 200, 300, 400])[:, None, None], (4, 6, 7))
    np.testing.assert_allclose(
        filter_values(values, "--gaussian", 2, "--devices", device), values, 1e-5
    )


def test_each_input_of_a_sum_is_unpacked(device):
    save_array("a.h5", np.int16([[100]]), {"scale_factor": 0.01, "add_offset": 280.0})
    save_array("b.h5", np.int16([[200]]), {"scale_factor": 0.02, "add_offset": 270.0})
    run_halotile("sum", "a.h5", "b.h5", "out.h5", "--devices", device)
    assert load_array("out.h5") == 555
    with h5py.File("out.h5") as file:
        assert not {"scale_factor", "add_offset"} & set(file["data"].attrs)


@pytest.mark.skipif(
    not os.environ.get("HALOTILE_HUGE_TESTS"), reason="set HALOTILE_HUGE_TESTS; it writes 9 GB"
)
def test_more_than_four_billion_elements(device):
    options = "--dtype", "uint8", "--devices", device, "--no-sync"
    rows, cols = 65600, 65537
    rng = np.random.default_rng(1)
    block = rng.integers(0, 256, (1025, cols), np.uint8)
    with h5py.File("in.h5", "w") as file:
        data = file.create_dataset("data", (rows, cols), "u1")
        for top in range(0, rows, len(block)):
            data[top : top + len(block)] = block ^ rng.integers(0, 256, cols, np.uint8)
    run_halotile("filter", "in.h5", "out.h5", "--median", 3, *options)
    with h5py.File("in.h5") as source, h5py.File("out.h5") as target:
        for top in (0, 32765, 65533, rows - 6):
            expected = ndimage.median_filter(source["data"][max(top - 1, 0) : top + 7], 3)
            np.testing.assert_array_equal(target["data"][top : top + 6], expected[top > 0 :][:6])
    os.remove("in.h5")
    os.remove("out.h5")
