"""scipy's own filter tests on halotile.ndimage. Each failure is a documented difference."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from harness import BUILD, ROOT

MIN_PASSED_COUNT = 2100

# For rows of the table in docs/arrays.md, patterns of "test name: failure".
DIFFERENCES = {
    "Default output type": (
        r".*dtypes do not match. Actual: float64 Desired: int",
        r"test_(sobel02|prewitt02|generic_laplace01|gaussian_laplace02)\[numpy-u?int",
        r"test_gaussian_gradient_magnitude02\[numpy-int",
    ),
    "Arithmetic": (r"test_gauss03\[", r"test_multiple_modes_sequentially\["),
    "Integer `output`": (r"test_generic_filter1d01\[numpy-u?int",),
    "Input types": (r"test_gaussian_filter_float16\[", r"test_gaussian_gradient.*only by linear"),
    "A mode for each axis": (
        r"test_(correlate_mode_sequence|m..imum_filter07|rank08)\[.*DID NOT RAISE",
        r"test_multiple_modes_gaussian.*one mode for all",
    ),
    "Invalid arguments": (
        r"test_size_footprint_both_set.*UsageError",
        r"test_uniform02.*UsageError",
    ),
    "Error messages": (
        r"test_filter_(invalid_footprint|tuple_length).*Regex pattern did not match",
    ),
}


def test_failures_are_documented_differences():
    pytest.importorskip("hypothesis")
    manual = (ROOT / "docs/arrays.md").read_text()
    assert all(f"| {subject} |" in manual for subject in DIFFERENCES)
    search_path = os.pathsep.join([str(BUILD / "python"), str(Path(__file__).parent)])
    options = ["-q", "--tb=no", "-p", "scipy_suite_plugin", "-p", "no:cacheprovider"]
    subprocess.run(
        [sys.executable, "-m", "pytest", *options, "--pyargs", "scipy.ndimage.tests.test_filters"],
        env=os.environ | {"PYTHONPATH": search_path, "HALOTILE_SUITE_RESULTS": "results.json"},
        check=False,
    )
    results = json.loads(Path("results.json").read_text())
    failures = [
        f"{name.split('::')[-1]}: {' '.join(failure.split())}"
        for name, failure in results.items()
        if failure
    ]
    patterns = [pattern for group in DIFFERENCES.values() for pattern in group]
    assert [text for text in failures if not any(re.match(p, text) for p in patterns)] == []
    assert len(results) - len(failures) >= MIN_PASSED_COUNT
