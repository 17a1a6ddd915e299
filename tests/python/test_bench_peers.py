"""The benchmarks' peers compute what halotile does, or their times would mean nothing."""

import subprocess
import sys

import numpy as np
import pytest
from harness import ROOT, load_array, run_halotile, save_array


@pytest.mark.parametrize(
    ("library", "shape", "codec", "step", "axes"),
    [
        ("opencv", (1300, 1100), "none", "gaussian 2", ""),
        ("opencv", (2, 700, 600), "gzip", "max 5", ""),
        ("scipy", (150, 90, 3), "gzip", "box 3", "0,1"),
        ("fft", (200, 300), "none", "gaussian 9", ""),
    ],
)
def test_peer_agrees(library, shape, codec, step, axes):
    storage = {"compression": "gzip", "shuffle": True} if codec == "gzip" else {}
    save_array("in.h5", np.random.default_rng(0).random(shape, np.float32), **storage)
    script = ROOT / "scripts/bench/peers.py"
    subprocess.run(
        [sys.executable, script, library, "in.h5", "peer.h5", codec, *step.split(), axes],
        check=True,
    )
    run_halotile("filter", "in.h5", "out.h5", *f"--{step} --axes {axes or '-2,-1'}".split())
    np.testing.assert_allclose(load_array("peer.h5"), load_array("out.h5"), atol=1e-5)
