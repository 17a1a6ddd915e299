"""NeXus: the scaling fields of NXdata, and the pixel masks of NXdetector."""

from pathlib import Path

import h5py
import numpy as np
import pytest
from harness import load_array, run_halotile, run_refused, save_array
from products import write_tree
from reading import get_read_error, get_selected_dataset, read_values
from scipy import ndimage
from test_memory import measure_peak_mib

RNG = np.random.default_rng(11)
FRAMES = RNG.integers(1, 100, (3, 9, 11))
MASK = (RNG.random(FRAMES.shape[1:]) < 0.2).astype("u4")
DETECTOR = "entry/instrument/pilatus"
CLASSES = {
    "entry": {"NX_class": "NXentry"},
    "entry/data": {"NX_class": "NXdata", "signal": "counts"},
    "entry/instrument": {"NX_class": "NXinstrument"},
    DETECTOR: {"NX_class": "NXdetector"},
}
SOURCE = "in.h5:/entry/data/counts"


def write_scan(frames, fields, attrs=None):
    """Writes frames in NXdata, and a detector that links to them and has these fields."""
    fields = {"data": h5py.SoftLink("/entry/data/counts")} | fields
    datasets = {f"{DETECTOR}/{name}": field for name, field in fields.items() if field is not None}
    datasets["entry/data/counts"] = frames
    write_tree("in.h5", datasets, CLASSES | {"entry/data/counts": attrs or {}})
    return SOURCE


def assert_masked(source, frames, mask, *options):
    expected = np.where(mask, np.nan, frames.astype("f8"))
    np.testing.assert_array_equal(read_values(source, "--verify", "all", *options), expected)


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "f2", "f4", "f8"])
def test_mask_keeps_extreme_values_valid(dtype):
    limits = np.iinfo(dtype) if np.dtype(dtype).kind in "iu" else np.finfo(dtype)
    frames = FRAMES.astype(dtype)
    frames[0], frames[1] = limits.max, limits.min
    assert_masked(write_scan(frames, {"pixel_mask": MASK}), frames, MASK)


@pytest.mark.parametrize(("dtype", "marker"), [("u8", 2**64 - 1), ("i8", -(2**63))])
def test_valid_64_bit_element_equal_to_marker_is_refused(dtype, marker):
    frames = np.where(MASK, np.array(marker, dtype), FRAMES.astype(dtype))
    assert_masked(write_scan(frames, {"pixel_mask": MASK}), frames, MASK)
    frames[2] = marker
    assert "--nodata" in get_read_error(write_scan(frames, {"pixel_mask": MASK}))
    assert_masked(SOURCE, frames, MASK, "--nodata", 1000)


@pytest.mark.parametrize(
    ("dtype", "attrs", "fill"),
    [("u2", {}, 65535), ("i4", {}, -(2**31)), ("u8", {}, 2**64 - 1), ("u2", {"_FillValue": 0}, 0)],
)
def test_maximum_of_masked_frames_keeps_dtype(dtype, attrs, fill):
    write_scan(FRAMES.astype(dtype), {"pixel_mask": MASK}, attrs)
    run_halotile("filter", SOURCE, "out.h5", "--max", 3)
    result = load_array("out.h5", "entry/data/counts")
    expected = ndimage.maximum_filter(np.where(MASK, 0, FRAMES), (1, 3, 3)).astype(dtype)
    assert result.dtype == dtype
    np.testing.assert_array_equal(result, np.where(MASK, np.array(fill, dtype), expected))
    run_halotile("verify", "out.h5", "--verify", "all")
    assert_masked(Path("out.h5").rename("again.h5"), expected, MASK)


@pytest.mark.parametrize("dtype", ["u4", ">i4", "i8", "f4"])
def test_only_low_16_bits_mask_a_pixel(dtype):
    bits = np.arange(MASK.size).reshape(MASK.shape) % 31
    write_scan(FRAMES.astype("u2"), {"pixel_mask": (1 << bits).astype(dtype)})
    assert_masked(SOURCE, FRAMES, bits < 16)


@pytest.mark.parametrize("axes", ["1,2", "2,1", "0,1", "0,2"])
def test_numbered_masks_of_frame_and_stack_shape_combine(axes):
    stack_mask = np.random.default_rng(3).random(FRAMES.shape) < 0.2
    last_row = np.arange(9)[None, :, None] * np.ones(11, "i1") == 8
    fields = {"pixel_mask": MASK, "pixel_mask_2": stack_mask, "pixel_mask_10": last_row}
    write_scan(FRAMES.astype("u2"), fields | {"pixel_mask_applied": True})
    assert_masked(SOURCE, FRAMES, MASK | stack_mask | last_row, "--axes", axes, "--band-rows", 2)


@pytest.mark.parametrize(
    ("shape", "mask_shape"),
    [((40,), (40,)), ((6, 40), (40,)), ((6, 40), (1, 6, 40)), ((2, 3, 4, 5), (3, 4, 5))],
)
def test_mask_is_aligned_with_last_axes(shape, mask_shape):
    rng = np.random.default_rng(5)
    frames, mask = rng.integers(0, 999, shape).astype("i2"), rng.random(mask_shape) < 0.3
    write_scan(frames, {"pixel_mask": mask})
    assert_masked(SOURCE, frames, mask.reshape(mask_shape[-len(shape) :]))


@pytest.mark.parametrize("shape", [(2, 300, 700), (2, 2, 70001)])
def test_compressed_mask_spans_several_tiles(shape):
    rng = np.random.default_rng(6)
    frames, mask = rng.integers(0, 256, shape).astype("u1"), rng.random(shape[1:]) < 0.1
    write_scan(frames, {})
    with h5py.File("in.h5", "a") as file:
        file[DETECTOR].create_dataset("pixel_mask", data=mask, dtype="u4", compression=1)
    assert_masked(SOURCE, frames, mask, "--threads", 2, "--memory", "24M")


def test_large_mask_stays_within_memory():
    shape = 4096, 4096  # 64 MiB of mask, and as much of widened frames
    write_tree("in.h5", {}, CLASSES)
    with h5py.File("in.h5", "a") as file:
        file[DETECTOR].create_dataset("data", shape, "u2", chunks=(256, 256))
        mask = file[DETECTOR].create_dataset("pixel_mask", shape, "u4", chunks=(256, 256))
        mask[-1, -1] = 1
    options = "--max", 3, "--devices", "cpu", "--threads", 2, "--memory", "16M"
    baseline_mib = measure_peak_mib(
        "filter", save_array("small.h5", MASK), "small_out.h5", *options
    )
    assert measure_peak_mib("filter", "in.h5", "out.h5", *options) < baseline_mib + 24
    assert np.argwhere(load_array("out.h5", f"{DETECTOR}/data")).tolist() == [[4095, 4095]]


@pytest.mark.parametrize("link", ["hard", "soft", "external", "external mask"])
def test_mask_applies_through_links(link):
    save_array("other.h5", MASK if link == "external mask" else FRAMES)
    external = h5py.ExternalLink("other.h5", "/data")
    datasets = {
        f"{DETECTOR}/data": external if link == "external" else FRAMES,
        f"{DETECTOR}/pixel_mask": external if link == "external mask" else MASK,
    }
    with h5py.File(write_tree("in.h5", datasets, CLASSES), "a") as file:
        path = f"/{DETECTOR}/data"
        file["entry/data/counts"] = file[path] if link == "hard" else h5py.SoftLink(path)
    assert_masked(SOURCE, FRAMES, MASK)
    assert_masked(f"in.h5:{path}", FRAMES, MASK)
    if link == "external mask":
        run_refused("filter", SOURCE, "other.h5", "--max", 3, "--force", status=2)


def test_mask_is_found_in_entry_of_large_file():
    write_scan(FRAMES, {"pixel_mask": MASK})
    with h5py.File("in.h5", "a") as file:
        for index in range(1100):
            file[f"calibration{index}"] = h5py.SoftLink("/entry")
    assert_masked(SOURCE, FRAMES, MASK)


def test_eiger_master_file_masks_linked_frames():
    save_array("frames.h5", FRAMES)
    datasets = {
        "entry/data/data_000001": h5py.ExternalLink("frames.h5", "/data"),
        f"{DETECTOR}/detectorSpecific/pixel_mask": MASK,
    }
    write_tree("master.h5", datasets, CLASSES)
    assert_masked("master.h5:/entry/data/data_000001", FRAMES, MASK)


@pytest.mark.parametrize("data", [FRAMES, None], ids=["other data", "no data"])
def test_mask_of_unrelated_detector_does_not_apply(data):
    assert_masked(write_scan(FRAMES, {"pixel_mask": MASK, "data": data}), FRAMES, False)


@pytest.mark.parametrize(
    "mask", [MASK.T, MASK[0], 1, h5py.ExternalLink("absent.h5", "/mask")], ids=range(4)
)
def test_unusable_mask_is_refused_unless_nodata_is_none(mask):
    line = get_read_error(write_scan(FRAMES, {"pixel_mask": mask}))
    assert "pixel_mask" in line and "--nodata none" in line
    assert_masked(SOURCE, FRAMES, False, "--nodata", "none")


def test_bare_name_ignores_pixel_mask():
    write_scan(FRAMES, {"pixel_mask": MASK})
    assert get_selected_dataset("in.h5") == "/entry/data/counts"


@pytest.mark.parametrize(
    ("fields", "scale", "offset"),
    [
        ({"counts_scaling_factor": [0.5], "counts_offset": np.int32(-4)}, 0.5, -4),
        ({"scaling_factor": 0.25, "offset": 8.0}, 0.25, 8),
        ({"counts_scaling_factor": 2.0, "scaling_factor": 9.0}, 2, 0),
        ({"counts_offset": "3"}, 1, 3),
        ({"angle_scaling_factor": 9.0, "angle": [1, 2, 3]}, 1, 0),
    ],
)
def test_scaling_fields_apply_under_every_name(fields, scale, offset):
    write_scan(FRAMES.astype("u2"), {"pixel_mask": MASK})
    with h5py.File("in.h5", "a") as file:
        file["entry/data"].update(fields)
        del file[f"{DETECTOR}/data"]
        file[f"{DETECTOR}/data"] = file["entry/data/counts"]
    for source in SOURCE, f"in.h5:/{DETECTOR}/data":
        assert_masked(source, (FRAMES + offset) * scale, MASK)


def test_axis_named_offset_is_no_packing():
    axes = {"NX_class": "NXdata", "signal": "counts", "axes": ["offset", ".", "."]}
    write_tree("in.h5", {"scan/counts": FRAMES, "scan/offset": [1, 2, 3]}, {"scan": axes})
    assert_masked("in.h5", FRAMES, False)


def test_scaling_field_for_each_frame_is_refused():
    datasets = {"entry/data/counts": FRAMES, "entry/data/counts_scaling_factor": [1.0, 2.0, 3.0]}
    write_tree("in.h5", datasets, CLASSES)
    assert "counts_scaling_factor" in get_read_error(SOURCE)


def write_linked_scan(path, positions):
    """Writes NXdata whose signal is an external link to frames without any metadata."""
    write_tree("frames.h5", {"raw/frames": FRAMES})
    datasets = {
        "entry/data/counts": h5py.ExternalLink("frames.h5", "/raw/frames"),
        "entry/data/theta": positions,
    }
    data = CLASSES["entry/data"] | {"axes": ["theta", ".", "."]}
    return write_tree(path, datasets, CLASSES | {"/": {"default": "entry"}, "entry/data": data})


@pytest.mark.parametrize("shard_count", [0, 2])
def test_externally_linked_signal_keeps_its_axes(shard_count):
    arguments = ("filter", write_linked_scan("in.h5", [1.0, 2.0, 4.0]), "out.h5", "--max", 3)
    for index in range(shard_count):
        run_halotile(*arguments, "--shard", f"{index}/{shard_count}")
    run_halotile(*(("join", "out.h5") if shard_count else arguments))
    run_halotile("verify", "out.h5")
    with h5py.File("out.h5") as file:
        group = file[file.attrs["default"]]["data"]
        assert list(group[group.attrs["axes"][0]]) == [1, 2, 4]
        expected = ndimage.maximum_filter(FRAMES, (1, 3, 3))
        np.testing.assert_array_equal(group[group.attrs["signal"]], expected)


def test_sum_compares_axes_of_externally_linked_signals():
    first, second = write_linked_scan("a.h5", [1, 2, 4]), write_linked_scan("b.h5", [4, 2, 1])
    assert "theta" in run_refused("sum", first, second, "out.h5", status=1)


def write_detector_scan(path, positions):
    """Writes frames in the detector, and NXdata that links to them and gives their axes."""
    datasets = {
        f"{DETECTOR}/data": FRAMES,
        "entry/data/counts": h5py.SoftLink(f"/{DETECTOR}/data"),
        "entry/data/theta": positions,
    }
    entry = CLASSES["entry"] | {"default": "data"}
    data = CLASSES["entry/data"] | {"axes": ["theta", ".", "."]}
    return write_tree(path, datasets, CLASSES | {"entry": entry, "entry/data": data})


def test_detector_frames_have_axes_of_linking_group():
    first, second = write_detector_scan("a.h5", [1, 2, 4]), write_detector_scan("b.h5", [4, 2, 1])
    assert "theta" in run_refused("sum", first, second, "out.h5", status=1)
    run_halotile("filter", first, "out.h5", "--max", 3)
    run_halotile("verify", "out.h5")
    with h5py.File("out.h5") as file:
        assert "default" not in file["entry"].attrs


def test_scaling_field_may_be_spelled_scale_factor():
    fields = {"counts": FRAMES, "counts_scale_factor": 0.5, "counts_offset": 4.0}
    write_tree("in.h5", {f"entry/data/{name}": field for name, field in fields.items()}, CLASSES)
    np.testing.assert_array_equal(read_values(SOURCE), (FRAMES + 4) * 0.5)
