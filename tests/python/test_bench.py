"""The kernel study, at sizes that say nothing about speed."""

import json
import subprocess
import sys

import pytest
from harness import ROOT, count_gpus, run_halotile, run_refused

CPU_VARIANTS = {
    "convolution": {"serial CPU"},
    "blocks": set(),
    "blur": {"two full passes", "three-row buffer", "sliding window"},
    "addition": set(),
    "volume": {"CPU, frame by frame", "CPU, z alone", "CPU, three axes"},
}
GPU_VARIANTS = {
    "convolution": {"global memory", "shared memory", "fused"},
    "blocks": {"global memory", "shared memory"},
    "blur": set(),
    "addition": {"two inputs", "four inputs", "four inputs, coarsened"},
    "volume": {"GPU, frame by frame", "GPU, z alone", "GPU, three axes"},
}


@pytest.mark.parametrize("shape", ["2x2", "131x67"])
def test_every_variant_passes_its_check_and_is_timed(shape):
    studies = json.loads(run_halotile("bench", "--shape", shape, "--json").stdout)["studies"]
    assert [study["name"] for study in studies] == list(CPU_VARIANTS)
    for study in studies:
        on_gpu = GPU_VARIANTS[study["name"]]
        rows = [dict(zip(study["columns"], row, strict=True)) for row in study["rows"]]
        expected = CPU_VARIANTS[study["name"]] | (on_gpu if count_gpus() else set())
        assert {row["variant"] for row in rows} == expected
        size = f"64x{shape}" if study["name"] == "volume" else shape
        assert all(row["size"] == size and row["ms"] > 0 for row in rows)
        assert ("note" in study) == bool(on_gpu and not count_gpus())


def test_one_study_as_a_table():
    table = run_halotile("bench", "blur", "--shape", "40x50").stdout
    assert "sliding window" in table
    assert "serial CPU" not in table


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        (["fft"], "convolution"),
        (["--shape", "1x50"], "from 2"),
        (["--shape", "3x50x50"], "ROWSxCOLS"),
        (["--shape", "100000x100000"], "16384"),
    ],
)
def test_refusals(arguments, expected_text):
    assert expected_text in run_refused("bench", *arguments, status=2)


def test_the_report_can_be_plotted():
    pytest.importorskip("matplotlib")
    run_halotile("bench", "--shape", "64x64", "--report", "study.json")
    script = ROOT / "scripts/bench/plot_study.py"
    subprocess.run([sys.executable, script, "study.json", "study.png"], check=True)
    assert pytest.importorskip("PIL.Image").open("study.png").convert("L").getextrema()[0] < 128


def test_devices_select_variants():
    assert "cuda" in run_refused("bench", "--devices", "cuda:63", status=1).lower()
    report = json.loads(
        run_halotile("bench", "--shape", "8x8", "--devices", "cpu", "--json").stdout
    )
    variants = {row[0] for study in report["studies"] for row in study["rows"]}
    assert variants == set().union(*CPU_VARIANTS.values())
