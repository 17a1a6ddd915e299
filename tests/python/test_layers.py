"""The include check of `make lint` rejects each kind of violation."""

import subprocess
import sys
from pathlib import Path

import pytest
from harness import ROOT


@pytest.mark.parametrize(
    ("includes", "expected_message"),
    [
        ({"scheduler/a.c": '"io/stream.h"', "io/hdf5/b.c": "<hdf5.h>"}, ""),
        ({"io/a.c": '"scheduler/b.h"'}, "io may not include scheduler/b.h"),
        ({"kernels/reference/a.c": '"kernels/common/b.h"'}, "may not include kernels/common"),
        ({"src/cli/a.c": '"kernels/core/b.h"'}, "src/cli may not include"),
        ({"src/api/a.c": '"io/hdf5/read/b.h"'}, "src/api may not include"),
        ({"io/chunk/a.c": "<hdf5.h>"}, "only io/hdf5 may include <hdf5.h>"),
        ({"io/hdf5/x/a.c": '"io/hdf5/y/b.h"', "io/hdf5/y/b.c": '"io/hdf5/x/a.h"'}, "a cycle"),
        ({"kernels/a.c": "<math.h>"}, "no row"),
    ],
)
def test_layer_check(includes, expected_message):
    for name, header in includes.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f"#include {header}\n")
    command = [sys.executable, ROOT / "scripts/check_layers.py", "."]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == bool(expected_message)
    assert expected_message in process.stderr
