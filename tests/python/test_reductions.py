"""--bin and --reduce, against NumPy."""

import json
import warnings

import h5py
import numpy as np
import pytest
from harness import filter_values, load_array, run_halotile, run_refused, save_array
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

FILTER = "filter", "in.h5", "out.h5", "--force", "--no-sync"
VERIFY_ALL = "--verify", "all"


def count_valid(values, axis):
    return np.sum(~np.isnan(values), axis)


def find_mode(values, axis):
    def find_line_mode(line):
        unique, counts = np.unique(line[~np.isnan(line)], return_counts=True)
        return unique[np.argmax(counts)] if len(unique) else np.nan

    return np.apply_along_axis(find_line_mode, axis, values)


AGGREGATES = {
    "mean": np.nanmean,
    "sum": np.nansum,
    "min": np.nanmin,
    "max": np.nanmax,
    "median": np.nanmedian,
    "std": np.nanstd,
    "count": count_valid,
    "mode": find_mode,
}
REDUCTIONS = [name for name in AGGREGATES if name != "mode"]
BINNINGS = [name for name in AGGREGATES if name not in ("std", "count")]


def aggregate_values(values, method, axis):
    with warnings.catch_warnings(action="ignore"):
        return AGGREGATES[method](np.asarray(values, "f8"), axis=axis)


def bin_values(values, lengths, method):
    """`lengths` apply to the last axes. Short blocks are padded with NaN, as xarray does."""
    lengths = (1,) * (values.ndim - len(lengths)) + tuple(lengths)
    padding = [(0, -size % length) for size, length in zip(values.shape, lengths, strict=True)]
    padded = np.pad(values.astype("f8"), padding, constant_values=np.nan)
    counts = [size // length for size, length in zip(padded.shape, lengths, strict=True)]
    blocks = padded.reshape([n for pair in zip(counts, lengths, strict=True) for n in pair])
    order = [*range(0, blocks.ndim, 2), *range(1, blocks.ndim, 2)]
    return aggregate_values(blocks.transpose(order).reshape(*counts, -1), method, -1)


def generate_values(shape, dtype="f4", missing_fraction=0.0, seed=0):
    rng = np.random.default_rng(seed)
    values = rng.normal(50, 15, shape).clip(0, 120).astype(dtype)
    if missing_fraction:
        values[rng.random(shape) < missing_fraction] = np.nan
    return values


def run_report(*arguments):
    return json.loads(run_halotile(*FILTER, "--json", *arguments).stdout)


@pytest.mark.parametrize("method", REDUCTIONS)
def test_reduce_matches_numpy_along_every_axis(method):
    values = generate_values((5, 4, 7, 150), missing_fraction=0.3)
    values[:, 1, 2, 3] = values[1, :, 2, 4] = values[1, 2, :, 5] = values[1, 2, 3] = np.nan
    for axis in range(4):
        result = filter_values(values, "--reduce", f"{method}:{axis}", *VERIFY_ALL)
        assert_allclose(result, aggregate_values(values, method, axis), rtol=2e-7)


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f8"])
def test_reduce_takes_every_dtype_with_a_fill_value(dtype):
    values = generate_values((20, 3, 9), dtype)
    values[::3, 1] = values[:, 2, 2] = 121
    expected_input = np.where(values == 121, np.nan, values.astype("f8"))
    for method, axis in zip(REDUCTIONS, [0, 2, 0, 0, 0, 1, 0], strict=True):
        attrs = {"_FillValue": np.array(121, dtype)}
        result = filter_values(values, "--reduce", f"{method}:{axis}", *VERIFY_ALL, attrs=attrs)
        expected = aggregate_values(expected_input, method, axis)
        if method in ("min", "max") and dtype != "f2":
            assert result.dtype == dtype
            expected = expected if dtype == "f8" else np.nan_to_num(expected, nan=121)
        assert_allclose(result, expected, rtol=2e-7)


def test_reductions_of_integers_are_exact():
    large = np.array([[[2**63 + 1, 5]], [[2**63 + 3, 4]]], "u8")
    assert filter_values(large, "--reduce", "max").tolist() == [[2**63 + 3, 5]]
    values = np.full((1001, 2, 3), 65535, "u2")
    assert_array_equal(filter_values(values, "--reduce", "sum"), np.full((2, 3), 1001 * 65535))


def test_deviation_is_accurate_far_from_zero_and_zero_on_flat_data():
    values = (290 + 0.01 * np.random.default_rng(0).standard_normal((300, 2, 300))).astype("f4")
    values[:, 1] = 290.1
    for axis in 0, 2:
        result = filter_values(values, "--reduce", f"std:{axis}")
        assert_allclose(result, values.astype("f8").std(axis), rtol=1e-6)


def test_infinities_and_spreading_follow_numpy():
    values = np.array([[1, np.inf, np.inf, 1], [2, 1, -np.inf, np.nan], [4, 2, 3, 3]], "f4")
    for method in REDUCTIONS:
        result = filter_values(values, "--reduce", method, *VERIFY_ALL)
        assert_allclose(result, aggregate_values(values, method, 0), rtol=2e-7)
    result = filter_values(values, "--reduce", "max", "--missing", "spread")
    assert_array_equal(result, values.max(0))


def test_vector_reduces_to_one_element():
    values = generate_values(100_003, "f8")
    assert_allclose(filter_values(values, "--reduce", "mean"), [values.mean()], rtol=1e-13)
    assert_array_equal(filter_values(values, "--reduce", "median"), [np.median(values)])


@pytest.mark.parametrize("method", ["sum", "std", "median"])
@pytest.mark.parametrize("axis", range(4))
def test_reduce_gives_the_same_bits_under_any_resources(method, axis):
    values = generate_values((12, 9, 70, 300), "f8", missing_fraction=0.01)
    step = "--reduce", f"{method}:{axis}"
    expected = filter_values(values, *step, "--threads", 1)
    assert_allclose(expected, aggregate_values(values, method, axis), rtol=1e-11)
    save_array("in.h5", values, chunks=(5, 2, 32, 64), compression="lzf" if axis else None)
    for resources in ("--memory", "6M"), ("--threads", 5, "--band-rows", 3):
        run_halotile(*FILTER, *step, *resources)
        assert_array_equal(load_array("out.h5"), expected)


def test_steps_precede_and_follow_a_reduction(device):
    values = generate_values((3, 11, 40, 50), "u2")
    steps = "--median 3 --reduce max:1 --gaussian 1.5 --edge wrap --reduce mean --bin 2"
    result = filter_values(values, *steps.split(), *VERIFY_ALL, "--devices", device)
    projection = ndimage.median_filter(values, 3, mode="wrap", axes=(2, 3)).max(1).astype("f8")
    smooth = ndimage.gaussian_filter(projection, 1.5, mode="wrap", axes=(1, 2))
    assert_allclose(result, bin_values(smooth.mean(0), (2, 2), "mean"), rtol=1e-5)
    run_halotile("verify", "out.h5", *VERIFY_ALL)


@pytest.mark.parametrize("axis", range(3))
def test_per_axis_values_stay_with_their_axes(axis):
    values = generate_values((9, 20, 21))
    result = filter_values(values, "--reduce", f"mean:{axis}", "--gaussian", "0.5,1,2", *VERIFY_ALL)
    sigmas = np.delete([0.5, 1, 2], axis)
    expected = ndimage.gaussian_filter(values.mean(axis, dtype="f8"), sigmas)
    assert_allclose(result, expected, rtol=1e-5)


def test_reduction_of_a_stack_axis_follows_a_volume_filter():
    values = generate_values((4, 30, 64, 200))
    expected = ndimage.gaussian_filter(values.astype("f8"), (0, 1, 1, 1)).mean(0)
    for resources in (), ("--memory", "8M", "--threads", 2):
        result = filter_values(values, "--gaussian", "1,1,1", "--reduce", "mean", *resources)
        assert_allclose(result, expected, rtol=1e-5)


def test_region_limits_the_reduced_axis_and_crops_the_others():
    values = generate_values((6, 5, 30, 40))
    result = filter_values(values, "--reduce", "sum", "--box", 3, "--region", "1:4,2:4,10:20,5:")
    expected = ndimage.uniform_filter(values[1:4].sum(0, dtype="f8"), 3, axes=(1, 2))
    assert_allclose(result, expected[2:4, 10:20, 5:], rtol=1e-5)


def test_reduce_takes_a_dimension_name_and_keeps_the_packing():
    values = generate_values((6, 4, 5), "i2")
    save_array("in.h5", values, {"scale_factor": 0.01, "add_offset": 280.0})
    with h5py.File("in.h5", "a") as file:
        for dimension, label in zip(file["data"].dims, ["time", "lat", "lon"], strict=True):
            dimension.label = label
    run_halotile(*FILTER, "--reduce", "max:lat", "--dtype", "int16")
    assert_array_equal(load_array("out.h5"), values.max(1))
    with h5py.File("out.h5") as file:
        assert file["data"].attrs["add_offset"] == 280
    assert "time" in run_refused(*FILTER, "--reduce", "max:depth", status=2)


def test_cell_sizes_follow_binning_and_reductions():
    """The surface rises by 1 for each metre north, on a grid whose rows are unevenly spaced."""
    north, east = np.cumsum(np.linspace(100, 200, 40)), 50.0 * np.arange(30)
    with h5py.File("in.h5", "w") as file:
        data = file.create_dataset("data", data=np.broadcast_to(north[:, None], (3, 40, 30)))
        for axis, name, positions in (1, "y", north), (2, "x", east):
            file[name] = positions
            file[name].attrs["units"] = "m"
            file[name].make_scale(name)
            data.dims[axis].attach_scale(file[name])
    for steps in "--bin 2 --reduce mean", "--axes y,x --reduce mean:x":
        run_halotile(*FILTER, *steps.split(), "--gradient", 0.5, "--spacing", "auto")
        result = load_array("out.h5")
        assert_allclose((result.T if "bin" in steps else result)[..., 3:-3], 1, rtol=1e-3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--reduce mean:3", "no axis 3; the array has 3 axes"),
        ("--reduce mean --reduce max:-3", "no axis -3; the array has 2 axes"),
        ("--reduce min --reduce min --reduce min --reduce min", "no axis"),
        ("--axes 0 --reduce mean --box 3", "removes the only axis"),
        ("--axes 0,1,2 --reduce mean --sobel z", "--sobel"),
    ],
)
def test_impossible_reductions_are_usage_errors(arguments, message):
    save_array("in.h5", generate_values((3, 4, 5)))
    assert message in run_refused(*FILTER, *arguments.split(), status=2)


def test_shards_of_a_reduction_join_to_the_whole_result():
    values = generate_values((10, 40, 30))
    steps = "--reduce", "mean", "--box", 5
    expected = filter_values(values, *steps)
    for index in range(3):
        run_halotile("filter", "in.h5", "joined.h5", *steps, "--shard", f"{index}/3", "--no-sync")
    run_halotile("join", "joined.h5", "--no-sync")
    assert_array_equal(load_array("joined.h5"), expected)


def test_verify_detects_a_wrong_reduction():
    filter_values(generate_values((10, 8, 9)), "--max", 3, "--reduce", "mean")
    with h5py.File("out.h5", "a") as file:
        file["data"][3, 4] += 0.01
    assert "row 3, column 4" in run_halotile("verify", "out.h5", *VERIFY_ALL, status=3).stderr


@pytest.mark.parametrize(("method", "memory"), [("mean", "20M"), ("median", "12M")])
def test_frame_chunks_are_decoded_once(method, memory):
    values = generate_values((150, 256, 256), "u2")
    save_array("in.h5", values, chunks=(1, 256, 256), compression="gzip", compression_opts=1)
    report = run_report("--reduce", method, "--memory", memory, "--threads", 2)
    assert 150 <= report["chunks_decoded"] <= 152
    assert_allclose(load_array("out.h5"), aggregate_values(values, method, 0), rtol=2e-7)


@pytest.mark.parametrize("method", BINNINGS)
def test_bin_matches_numpy_with_short_blocks_and_missing_elements(method, device):
    values = generate_values((2, 7, 23, 37), missing_fraction=0.3).round()
    values[0, :3, :6, :6] = np.nan
    for lengths in (2, 2), (5, 3), (3, 4, 6), (1, 1, 100):
        step = "--bin", f"{','.join(map(str, lengths))}:{method}"
        result = filter_values(values, *step, *VERIFY_ALL, "--devices", device)
        assert_allclose(result, bin_values(values, lengths, method), rtol=2e-7)


def test_selecting_bins_keep_the_dtype():
    values = generate_values((10, 11), "u2")
    for method in "min", "max", "mode":
        result = filter_values(values, "--bin", f"3:{method}")
        assert result.dtype == "u2"
        assert_array_equal(result, bin_values(values, (3, 3), method))


def test_bin_between_stencils_is_independent_of_the_bands():
    values = generate_values((31, 101, 1203))
    steps = "--gaussian", "1,1,1", "--bin", "2,3,4", "--box", 3, "--edge", "wrap"
    result = filter_values(values, *steps)
    smooth = ndimage.gaussian_filter(values.astype("f8"), 1, mode="wrap")
    expected = ndimage.uniform_filter(bin_values(smooth, (2, 3, 4), "mean"), 3, mode="wrap")
    assert_allclose(result, expected, rtol=1e-5)
    assert_array_equal(filter_values(values, *steps, "--memory", "8M", "--band-rows", 2), result)


def test_region_reads_only_itself_and_its_halo():
    save_array("in.h5", generate_values((3, 40, 100, 200)))
    report = run_report("--bin", "2,2,2", "--box", 3, "--region", "1:2,10:20,50:60,100:120")
    assert report["bytes_read"] == 4 * (10 + 4) * (10 + 4) * (20 + 4)
    report = run_report("--reduce", "max:1", "--region", "1:2,10:20,50:60,100:120")
    assert report["bytes_read"] == 4 * 10 * 10 * 20
