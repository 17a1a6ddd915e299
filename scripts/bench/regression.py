"""Times the same jobs with two builds, interleaved, to find rows that became slower."""

import argparse
import statistics
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from inputs import InputSpec
from timing import Bench

BLUR = "--gaussian 2"


def list_cases(side: int, mask: Path, has_gpu: bool) -> Iterator[tuple[InputSpec, str]]:
    large, half = InputSpec((side, side)), InputSpec((side // 2, side // 2))
    yield large, BLUR
    yield large, f"--median 3 {BLUR} --sobel x --devices cpu"
    if has_gpu:
        yield large, f"{BLUR} --devices cuda"
        yield large, "--gaussian 32"
    steps = "box 5;box 65;sobel x;gradient 2;highpass 2;min 5;max 65;median 5"
    for step in f"{steps};mask {mask};gaussian 2 --axes 1,0;gaussian 2 --dtype int16".split(";"):
        yield half, f"--{step} --devices cpu"
    yield replace(half, dtype="uint16"), "--median 3 --devices cpu"
    yield replace(half, dtype="int16", has_fill=True, missing_fraction=0.01), BLUR
    yield replace(half, missing_fraction=0.3), BLUR
    yield replace(half, chunks=(100, 100)), BLUR
    yield replace(half, chunks=(512, 512), codec="gzip"), BLUR
    yield replace(half, chunks=(512, 512), codec="gzip"), f"{BLUR} --compress gzip"
    yield InputSpec((side * side // 4 // 64**2, 64, 64)), BLUR
    yield InputSpec((1000, 1000)), BLUR


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("old_build", type=Path)
    parser.add_argument("new_build", type=Path)
    parser.add_argument("--side", type=int, default=32768)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--match", default="", help="only the rows that contain this text")
    parser.add_argument("--directory", default=".", help="on the disk to measure")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.directory) as directory:
        bench = Bench(arguments.new_build, Path(directory), 0)
        mask = bench.directory / "mask.txt"
        np.savetxt(mask, np.arange(1, 26).reshape(5, 5))
        for input_spec, options in list_cases(arguments.side, mask, bench.has_gpu()):
            label = f"{input_spec} {options.replace(str(mask), '5x5')}"
            if arguments.match not in label:
                continue
            bench.prepare_input(input_spec)
            program, *words = bench.build_command(f"--no-sync {options}")
            programs = [arguments.old_build / "halotile", program]
            times: list[list[float]] = [[], []]
            for round_index in range(arguments.rounds):
                for build in (0, 1) if round_index % 2 else (1, 0):
                    times[build].append(bench.run_once([programs[build], *words], cold=False))
            old, new = map(statistics.median, times)
            print(f"{label}: {old:.3f} s, now {new:.3f} s ({new / old:.2f}x)", flush=True)


if __name__ == "__main__":
    main()
