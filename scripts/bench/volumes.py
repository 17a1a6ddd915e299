"""File-to-file speed, memory and decoding of volumes, binning, reductions and rechunking."""

import argparse
import importlib.util
import json
import math
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from inputs import InputSpec
from timing import Bench

PEERS = Path(__file__).with_name("volume_peers.py")


def run_report(bench: Bench, arguments: str) -> Any:
    bench.target.unlink(missing_ok=True)
    command = bench.build_command(f"--no-sync --json {arguments}")
    return json.loads(subprocess.check_output(list(map(str, command))))


def describe_plan(bench: Bench, arguments: str) -> str:
    plan = run_report(bench, f"--dry-run {arguments}")["plan"]
    band = "x".join(str(plan[f"band_{axis}"]) for axis in ("frames", "rows", "cols"))
    return f"{plan['bands_in_flight']} bands of {band} in {plan['memory_bytes'] >> 20} MiB"


def print_time(bench: Bench, arguments: str, **baselines: float) -> float:
    seconds = bench.time_halotile(arguments)
    ratios = "".join(f", {seconds / other:.2f}x {name}" for name, other in baselines.items())
    print(f"  {arguments}: {seconds:.3f} s{ratios} ({describe_plan(bench, arguments)})", flush=True)
    return seconds


def print_peer(bench: Bench, name: str, module: str, parameter: str, seconds: float) -> None:
    if importlib.util.find_spec(module) is None:
        print(f"  {name}: skipped, as {module} is not installed")
        return
    peer_seconds = bench.time_command(
        [sys.executable, PEERS, name, bench.source, bench.target, parameter]
    )
    print(f"  threaded {name}: {peer_seconds:.3f} s, {peer_seconds / seconds:.1f}x halotile's time")


def prepare_input(bench: Bench, input_spec: InputSpec) -> None:
    bench.prepare_input(input_spec)
    print(input_spec, flush=True)


def measure_gaussian(bench: Bench, side: int, variants: list[str]) -> None:
    prepare_input(bench, InputSpec((side,) * 3))
    frames = print_time(bench, "--gaussian 2")
    seconds = print_time(bench, "--gaussian 2,2,2", frames=frames)
    for variant in ["--axes 0 --box 24", *variants]:
        print_time(bench, variant, frames=frames)
    print_peer(bench, "opencv", "cv2", "2", seconds)


def measure_median(bench: Bench, side: int, variants: list[str]) -> None:
    prepare_input(bench, InputSpec((side,) * 3, "uint16"))
    seconds = print_time(bench, "--median 5,5,5")
    for variant in variants:
        print_time(bench, variant)
    if bench.has_gpu():
        print_peer(bench, "cupy", "cupy", "5", seconds)


def measure_reductions(bench: Bench, side: int, variants: list[str]) -> None:
    """The baseline reads every element, and adds none: a count of integers is known in advance."""
    shape = (side,) * 3
    for input_spec in (
        InputSpec(shape, "uint16"),
        InputSpec(shape, "uint16", (1, side, side), "lz4"),
    ):
        prepare_input(bench, input_spec)
        read = print_time(bench, "--reduce count --verify 0")
        steps = (
            "--reduce mean",
            "--reduce max",
            "--reduce std",
            "--reduce mean:2",
            "--bin 2",
            "--bin 4,4,4",
        )
        for step in [*steps, *variants]:
            print_time(bench, step, reading=read)


def measure_growth(bench: Bench, side: int, variants: list[str]) -> None:
    seconds = []
    for length in round(side / 10 ** (1 / 3)), side:
        prepare_input(bench, InputSpec((length,) * 3, "uint16"))
        seconds.append(print_time(bench, "--gaussian 2,2,2"))
    print(f"  ten times the elements: {seconds[1] / seconds[0]:.1f}x the time")
    for arguments in ["--gaussian 2,2,2", "--gaussian 2,2,2 --memory 256M", *variants]:
        start = time.perf_counter()
        peak = bench.measure_peak_mib(arguments)
        print(f"  {arguments}: peak {peak:.0f} MiB, {time.perf_counter() - start:.2f} s")


def measure_decoding(bench: Bench, side: int, variants: list[str]) -> None:
    for chunks in (1, side, side), (side, 10, 10), (64, 64, 64):
        prepare_input(bench, InputSpec((side,) * 3, "float32", chunks, "lz4"))
        count = math.prod(-(-side // length) for length in chunks)
        steps = "--box 3", "--gaussian 2,2,2", "--axes 0,2 --gaussian 2", "--axes 0 --box 24"
        for arguments in [*steps, "--box 3 --compress lz4", *variants]:
            report = run_report(bench, arguments)
            ratio, seconds = report["chunks_decoded"] / count, report["seconds"]["total"]
            print(f"  {arguments}: decoded {ratio:.2f}x, {seconds:.2f} s", flush=True)


def measure_process(command: list[object]) -> tuple[float, int]:
    """Seconds and peak MiB. A bare interpreter forks it, so that this one's peak does not count."""
    measure = (
        "import os,sys;_,status,usage=os.wait4(os.spawnv(os.P_NOWAIT,sys.argv[1],sys.argv[1:]),0);"
        "print(usage.ru_maxrss);sys.exit(status>0)"
    )
    start = time.perf_counter()
    kibibytes = subprocess.check_output([sys.executable, "-S", "-c", measure, *map(str, command)])
    return time.perf_counter() - start, int(kibibytes) >> 10


def measure_rechunking(bench: Bench, side: int, variants: list[str]) -> None:
    prepare_input(
        bench,
        InputSpec((4 * side, side // 2, side // 2), "float32", (1, side // 2, side // 2), "gzip"),
    )
    chunks, target = f"{4 * side}x16x16", bench.directory / "out.zarr"
    convert = [bench.build / "halotile", "convert", bench.source, target, "--chunks", chunks]
    options = "--compress none --no-sync --quiet"
    commands = {
        f"halotile {text}": [*convert, *f"{options} {text}".split()] for text in ["", *variants]
    }
    if all(map(importlib.util.find_spec, ["dask", "zarr"])):
        commands["dask"] = [sys.executable, PEERS, "rechunk", bench.source, target, chunks]
    else:
        print("  dask: skipped, as dask or zarr is not installed")
    for name, command in commands.items():
        seconds, peak = measure_process(command)
        shutil.rmtree(target)
        print(f"  {name}: {seconds:.2f} s, peak {peak} MiB", flush=True)


CASES = {
    "gaussian": measure_gaussian,
    "median": measure_median,
    "reductions": measure_reductions,
    "growth": measure_growth,
    "decoding": measure_decoding,
    "rechunking": measure_rechunking,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", choices=CASES)
    parser.add_argument("--side", type=int, default=1024, help="the volume's length on each axis")
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--directory", type=Path, help="for the files; by default TMPDIR")
    parser.add_argument("--seconds", type=float, default=2, help="for the repeats of one timing")
    parser.add_argument("--also", action="append", default=[], help="more arguments to time")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.directory) as directory:
        bench = Bench(options.build.resolve(), Path(directory), options.seconds)
        for case in options.cases:
            CASES[case](bench, options.side, options.also)


if __name__ == "__main__":
    main()
