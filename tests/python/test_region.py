"""--region gives the bits of the same part of the whole result."""

import numpy as np
import pytest
from harness import filter_values, load_array, run_halotile, run_refused, save_array
from random_cases import choose_item

JOBS = (
    ("--gaussian", 1.5),
    ("--box", "19,3,21", "--edge", "wrap"),
    ("--median", 3, "--gradient", 1, "--axes", "0,2,3"),
    ("--max", 4, "--axes", 0),
    ("--gaussian", "1,1,1", "--edge", "odd"),
    ("--despike", "0.2:3", "--axes", "3,1"),
    ("--slope", "--spacing", 2),
)


@pytest.mark.parametrize("job", JOBS)
def test_region_equals_part_of_the_whole_result(job):
    rng = np.random.default_rng(JOBS.index(job))
    values = rng.random((5, 7, 23, 31), "float32")
    values[values > 0.98] = np.nan
    whole = filter_values(values, *job)
    for count in (1, 2, 3, 4, 4):
        slices = [
            slice(*sorted(rng.choice(length + 1, 2, replace=False)))
            for length in values.shape[-count:]
        ]
        text = ",".join(f"{part.start}:{part.stop}" for part in slices)
        actual = filter_values(
            values,
            *job,
            "--region",
            text,
            "--verify",
            "all",
            "--band-rows",
            choose_item(rng, (3, 100)),
        )
        np.testing.assert_array_equal(actual, whole[(..., *slices)], err_msg=text, strict=True)
    run_halotile("verify", "out.h5", "--verify", "all")


def test_slices_are_read_as_in_python_and_keep_the_dtype():
    values = 2**62 + np.arange(120).reshape(4, 5, 6)
    actual = filter_values(values, "--region", ":-1, 2: ,-4:99")
    np.testing.assert_array_equal(actual, values[:-1, 2:, -4:99], strict=True)


def test_region_keeps_the_blocks_that_it_overlaps():
    values = np.random.default_rng(0).random((22, 31), "float32")
    whole = filter_values(values, "--bin", 4, "--box", 3)
    actual = filter_values(values, "--bin", 4, "--box", 3, "--region", "8:16,5:", "--verify", "all")
    np.testing.assert_array_equal(actual, whole[2:4, 1:])


def test_shards_of_a_region_join():
    values = np.random.default_rng(0).random((6, 4, 9, 11), "float32")
    job = "--gaussian", 1, "--region", "1:6,1:3,2:8,:"
    expected = filter_values(values, *job)
    for index in range(3):
        run_halotile("filter", "in.h5", "joined.h5", *job, "--shard", f"{index}/3", "--no-sync")
    run_halotile("join", "joined.h5", "--no-sync")
    np.testing.assert_array_equal(load_array("joined.h5"), expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("3", "START:STOP"),
        ("0:4:2", "START:STOP"),
        ("1.5:3", "START:STOP"),
        ("0:1,", "START:STOP"),
        ("3:3", "no element of axis 1"),
        ("5:9,:", "whose length is 5"),
        (":,:,:", "3 slices, but the array has 2 axes"),
    ],
)
def test_invalid_region_is_rejected(text, expected):
    save_array("in.h5", np.zeros((5, 6), "float32"))
    assert expected in run_refused(
        "filter", "in.h5", "out.h5", "--box", 3, "--region", text, status=2
    )
