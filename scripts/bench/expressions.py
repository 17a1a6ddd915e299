"""File-to-file speed of expressions and of the beamline job, beside threaded scripts."""

import argparse
import importlib.util
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np
from expression_peers import ZINGER_THRESHOLD
from files import Result
from inputs import InputSpec
from timing import Bench

FLAT_FIELD = "--expr=-log((x-dark)/(flat-dark))"
BEAMLINE = (
    "--expr=d=mean(darks,axis=0);where(bad,nan,(x-d)/(flat-d)) "
    f"--despike {ZINGER_THRESHOLD}:3 --expr=-log(x) --bin 2"
)


def write_calibration(directory: Path, side: int) -> None:
    random = np.random.default_rng(0)
    darks = random.integers(90, 110, (10, side, side), "u2")
    arrays = {
        "darks": darks,
        "dark": darks.mean(0, dtype="f4"),
        "flat": 2000 + 100 * random.random((side, side), "f4"),
        "bad": random.random((side, side), "f4") < 0.001,
    }
    for name, data in arrays.items():
        with h5py.File(directory / f"{name}.h5", "w") as file:
            file["data"] = data


def build_peer_commands(bench: Bench, packages: dict[str, str]) -> dict[str, list[object]]:
    script = Path(__file__).with_name("expression_peers.py")
    commands: dict[str, list[object]] = {}
    for name, package in packages.items():
        if importlib.util.find_spec(package):
            commands[name] = [sys.executable, script, name, bench.directory]
        else:
            print(f"{name} is skipped: {package} is not installed")
    return commands


def time_case(bench: Bench, label: str, arguments: str, others: dict[str, list[object]]) -> None:
    commands = {"ours": bench.build_command(f"--no-sync {arguments}"), **others}
    if bench.has_gpu():
        commands["--devices cuda"] = [*commands["ours"], "--devices", "cuda"]
    seconds = {name: bench.time_command(command) for name, command in commands.items()}
    print(Result(f"{bench.input_spec} {label}", seconds.pop("ours"), seconds), flush=True)


def format_inputs(directory: Path, *names: str) -> str:
    return " ".join(f"--input {name}={directory / name}.h5" for name in names)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--directory", help="for the files (a temporary one)")
    parser.add_argument("--frames", type=int, default=256)
    parser.add_argument("--side", type=int, default=2048)
    parser.add_argument("--dtypes", nargs="+", default=["float32", "uint16"])
    parser.add_argument("--seconds", type=float, default=5, help="to spend on repeats of a command")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.directory) as name:
        directory = Path(name)
        bench = Bench(options.build, directory, options.seconds)
        write_calibration(directory, options.side)
        for dtype in options.dtypes:
            bench.prepare_input(InputSpec((options.frames, options.side, options.side), dtype))
            others = {"--gaussian 2": bench.build_command("--no-sync --gaussian 2")}
            others |= build_peer_commands(bench, {"numpy": "numpy", "numexpr": "numexpr"})
            inputs = format_inputs(directory, "dark", "flat")
            time_case(bench, "flat field", f"{inputs} {FLAT_FIELD}", others)
        arguments = f"{format_inputs(directory, 'darks', 'flat', 'bad')} {BEAMLINE}"
        time_case(bench, "beamline job", arguments, build_peer_commands(bench, {"beamline": "cv2"}))
        print(f"its peak memory: {bench.measure_peak_mib(f'{arguments} --devices cpu'):.0f} MiB")


if __name__ == "__main__":
    main()
