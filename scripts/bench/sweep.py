"""Times cases that nobody tuned for, and sorts them by ratio to the fastest peer."""

import argparse
import json
import math
import random
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from cases import Case, generate_case
from timing import Bench

# Neither can beat a run that is over by then.
CUPY_START_SECONDS = 0.8
CUDA_START_SECONDS = 0.25
FFT_RADIUS = 128
DOUBTFUL_RATIO = 2.5

PYTHON_CALLER = """
import json, sys
_, path, options, target, *inputs = sys.argv
sys.path.insert(0, path)
import halotile
options = json.loads(options)
if len(inputs) > 1:
    halotile.sum_files(inputs, target, no_sync=True, **options)
else:
    step = next(iter(options))
    halotile.filter_file(*inputs, target, f"--{step} {options.pop(step)}", no_sync=True, **options)
"""


@dataclass
class Outcome:
    case: Case
    ours: dict[str, float]  # by interface
    peers: dict[str, float]  # infinite for one that was cut short
    devices: dict[str, float]
    limit_seconds: float

    def get_ratio(self, interface: str) -> float:
        """A lower bound, if every peer was cut short."""
        rivals = [seconds for name, seconds in self.peers.items() if name != "fft"]
        return min(*rivals, self.limit_seconds) / self.ours[interface]

    def __str__(self) -> str:
        ratios = " ".join(f"{name} {self.get_ratio(name):4.1f}x" for name in self.ours)
        times = {"ours": self.ours["command"], **self.devices, **self.peers}
        seconds = " ".join(f"{name} {value:.3f}" for name, value in times.items())
        return f"{ratios} | {seconds.replace('inf', 'cut')} | {self.case}"


def build_commands(bench: Bench, case: Case) -> dict[str, list[object]]:
    """An interpreter's start counts for the package as it does for the peers."""
    inputs = [bench.source] * (2 if case.step == "sum" else 1)
    options = case.get_options()
    command = [bench.build / "halotile", "sum" if case.step == "sum" else "filter"]
    flags = [f"--{name}={value}" for name, value in options.items()]
    pairs = [word for pair in options.items() for word in pair]
    python = [sys.executable, "-c", PYTHON_CALLER, bench.build / "python", json.dumps(options)]
    return {
        "command": [*command, *inputs, bench.target, "--quiet", "--no-sync", *flags],
        "C": [bench.build / "call_library", bench.target, *inputs, "--", *pairs],
        "Python": [*python, bench.target, *inputs],
    }


def time_peers(bench: Bench, case: Case, has_gpu: bool, limit_seconds: float) -> dict[str, float]:
    """scipy is many times slower than OpenCV, so it runs only where OpenCV refuses."""
    step = f"--{case.step} {bench.source if case.step == 'sum' else case.value}"
    times: dict[str, float] = {}

    def run(library: str) -> None:
        limit = min([limit_seconds, *times.values()])
        times[library] = bench.time_peer(library, step, case.codec, case.axes, limit)

    if (
        has_gpu
        and bench.time_peer("nothing", step, case.codec, case.axes, limit_seconds) == math.inf
    ):
        return {"h5py alone": math.inf}  # which saves compiling CuPy's kernels
    try:
        run("numpy" if case.step == "sum" else "opencv")
    except subprocess.CalledProcessError:
        run("scipy")
    if has_gpu and case.step != "sum" and min(limit_seconds, *times.values()) > CUPY_START_SECONDS:
        run("cupy")
    if case.step == "gaussian" and case.radius > FFT_RADIUS:
        times["fft"] = bench.time_peer("fft", step, case.codec, case.axes, limit_seconds)
    return times


def measure_case(bench: Bench, case: Case, has_gpu: bool, cut: float) -> Outcome:
    bench.prepare_input(case.input_spec)
    calls = build_commands(bench, case)
    bench.run_once(calls["command"], cold=False)  # fresh pages can be slow in a virtual machine
    ours = {name: bench.time_command(call) for name, call in calls.items()}
    devices = {
        name: bench.time_command(
            [*calls["command"], "--devices", name], timeout_seconds=2 * ours["command"]
        )
        for name in ("cpu", "cuda")
        if has_gpu and ours["command"] > CUDA_START_SECONDS
    }
    limit = cut * max(ours.values())
    return Outcome(case, ours, time_peers(bench, case, has_gpu, limit), devices, limit)


def measure_with_retries(bench: Bench, case: Case, has_gpu: bool, cut: float) -> Outcome:
    """The worst of many cases is mostly noise, so those run again and each side keeps its best."""
    best = measure_case(bench, case, has_gpu, cut)
    for _ in range(2):
        if min(map(best.get_ratio, best.ours)) < DOUBTFUL_RATIO:
            again = measure_case(bench, case, has_gpu, cut)
            best.ours = {name: min(best.ours[name], again.ours[name]) for name in best.ours}
            for name, seconds in again.peers.items():
                best.peers[name] = min(seconds, best.peers.get(name, math.inf))
            best.limit_seconds = min(best.limit_seconds, again.limit_seconds)
    return best


def print_summary(outcomes: list[Outcome]) -> None:
    print(
        "\nWorst first:", *sorted(outcomes, key=lambda one: one.get_ratio("command"))[:5], sep="\n"
    )
    for interface in outcomes[0].ours:
        ratios = [outcome.get_ratio(interface) for outcome in outcomes]
        print(f"{interface}: worst {min(ratios):.1f}x, median {statistics.median(ratios):.1f}x")
    autos = [one.ours["command"] / min(one.devices.values(), default=math.inf) for one in outcomes]
    if max(autos) > 0:
        print(f"auto over the best named device: worst {max(autos):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cases", type=int, default=30)
    parser.add_argument("--seconds", type=float, default=math.inf, help="start no case after this")
    parser.add_argument("--min-elements", type=float, default=1e4)
    parser.add_argument("--elements", type=float, default=2e8, help="in the largest case")
    parser.add_argument(
        "--cut", type=float, default=10, help="stop a peer at this many times our time"
    )
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--directory", default=".", help="on the disk to measure")
    arguments = parser.parse_args()
    rng = random.Random(arguments.seed)
    deadline = time.monotonic() + arguments.seconds
    outcomes: list[Outcome] = []
    with tempfile.TemporaryDirectory(dir=arguments.directory) as directory:
        bench = Bench(arguments.build, Path(directory), time_budget_seconds=0.3)
        has_gpu = bench.has_gpu()
        while len(outcomes) < arguments.cases and time.monotonic() < deadline:
            case = generate_case(rng, (arguments.min_elements, arguments.elements), bench.directory)
            outcomes.append(measure_with_retries(bench, case, has_gpu, arguments.cut))
            print(outcomes[-1], flush=True)
    print_summary(outcomes)


if __name__ == "__main__":
    main()
