"""Runs seeded random jobs through two builds, and reports each whose output differs in any bit.

    python tests/compare_builds.py OLD_BUILD NEW_BUILD [--count 1000] [--devices cuda]

The old build runs on the CPU. Jobs avoid the defaults that CHANGELOG.md lists as changed.
"""

import argparse
import hashlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np

DTYPES = ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f4", "f4", "f8"]
EDGES = ["reflect", "mirror", "nearest", "wrap", "zero", "constant=3", "constant=nan"]
GAUSSIAN_STEPS = ["gaussian", "gradient", "laplacian", "highpass", "sharpen"]
WEIGHTED_STEPS = ["taps", "taps-x", "taps-y", "mask", "max-mask"]
STEPS = [*GAUSSIAN_STEPS, *WEIGHTED_STEPS, "box", "min", "max", "median", "sobel"]
NODATA = 77


def choose(rng, choices):
    return choices[rng.integers(len(choices))]


def generate_step(rng):
    def choose_pair(choices):
        return choose(rng, choices), choose(rng, choices)

    name = choose(rng, STEPS)
    if name == "sobel":
        return name, choose(rng, "yx")
    if name == "sharpen":
        return name, choose_pair([0.5, 1, 2])
    if name in GAUSSIAN_STEPS:
        return name, choose_pair([0, 0.5, 1, 2, 3.2, 11])
    if name not in WEIGHTED_STEPS:
        return name, choose_pair([1, 2, 3, 5, 7, 15] if name == "median" else [1, 3, 8, 18, 65])
    shape = choose_pair([1, 2, 3, 5, 9, 21]) if "mask" in name else choose(rng, [1, 4, 7, 90])
    weights = rng.uniform(0.2, 1, shape)
    weights[rng.random(shape) < 0.2] = 0
    if rng.random() < 0.5:
        weights.flat[::3] = -0.5  # far above the tolerance for negative weights
    weights.flat[-1] = 0.75
    return name, weights


def write_input(rng, path, shape):
    dtype = np.dtype(choose(rng, DTYPES))
    values = rng.uniform(0 if dtype.kind == "u" else -60, 120, shape).astype(dtype)
    is_missing = rng.random(shape) < choose(rng, [0, 0, 0.001, 0.03, 0.5])
    attributes = {"scale_factor": 0.37, "add_offset": -11.5} if rng.random() < 0.2 else {}
    if dtype.kind == "f" and rng.random() < 0.7:
        values[is_missing] = np.nan
    elif is_missing.any():
        values[is_missing] = attributes["_FillValue"] = dtype.type(NODATA)
    storage = {}
    if rng.random() < 0.4:
        chunks = tuple(int(rng.integers(max(1, size // 8), size + 1)) for size in shape)
        storage = {"chunks": chunks, "compression": choose(rng, [None, "gzip", "lzf"])}
    with h5py.File(path, "w") as file:
        file.create_dataset("data", data=values, **storage).attrs.update(attributes)
    return "scale_factor" in attributes


def run_job(halotile, seed, devices):
    rng = np.random.default_rng(seed)
    frames = choose(rng, [(), (), (), (3,), (2, 2)])
    shape = *frames, choose(rng, [1, 5, 37, 64, 301]), choose(rng, [1, 4, 31, 131, 1030])
    is_packed = write_input(rng, "a.h5", shape)
    options = {"devices": devices, "force": True, "no_sync": True}
    options |= {"band_rows": choose(rng, [None, 7, 16]), "threads": choose(rng, [1, 2, 3])}
    options["compress"] = choose(rng, [None, None, None, "gzip"])
    command = choose(rng, ["filter"] * 18 + ["sum", "generate"])
    if command == "generate":
        return halotile.generate(choose(rng, ["random", "julia"]), "out.h5", shape[-3:], **options)
    if command == "sum":
        write_input(rng, "b.h5", shape)
        return halotile.sum_files(["a.h5", "b.h5"], "out.h5", weights=(0.3, -2), **options)
    steps = [generate_step(rng) for _ in range(choose(rng, [1, 1, 2, 3]))]
    names = {name for name, _ in steps}
    options |= {"edge": (choose(rng, EDGES), choose(rng, EDGES))}
    options["missing"] = choose(rng, ["skip", "skip", "fill", "spread"])
    if rng.random() < 0.3:
        options["dtype"] = np.dtype(choose(rng, ["f2", "f4", "f8"] if is_packed else DTYPES))
        options["fill_value"] = NODATA if options["dtype"].kind != "f" else None
    if names & {"gradient", "laplacian"} and "sobel" not in names:
        options["spacing"] = choose(rng, [None, (30, 0.5)])
    if frames and rng.random() < 0.3:
        options["axes"] = choose(rng, [(0, -1), (-1, -2), (0, -2)])
    return halotile.filter_file("a.h5", "out.h5", steps, **options)


def print_digests(build, count, devices):
    sys.path.insert(0, str(build.resolve() / "python"))
    import halotile

    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        for seed in range(count):
            try:
                run_job(halotile, seed, devices)
                with h5py.File("out.h5") as file:
                    values = file["data"][...]
                result = f"{values.dtype} {hashlib.sha256(values.tobytes()).hexdigest()[:16]}"
                print(json.dumps([result, ""]))
            except halotile.Error as error:
                print(json.dumps([type(error).__name__, str(error)]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("builds", nargs="+", type=Path, help="with one build, print its digests")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--devices", default="cpu", help="of the new build")
    arguments = parser.parse_args()
    if len(arguments.builds) == 1:
        return print_digests(arguments.builds[0], arguments.count, arguments.devices)
    results = []
    for build, devices in zip(arguments.builds, ["cpu", arguments.devices], strict=True):
        options = [f"--count={arguments.count}", f"--devices={devices}"]
        output = subprocess.check_output([sys.executable, __file__, build, *options])
        results.append([json.loads(line) for line in output.splitlines()])
    pairs = list(zip(*results, strict=True))
    differences = [
        f"seed {i}: {old} != {new}" for i, (old, new) in enumerate(pairs) if old[0] != new[0]
    ]
    output_count = sum(not old[1] for old, _ in pairs)
    print(
        *differences,
        f"{len(pairs)} jobs, {output_count} outputs, {len(differences)} differ",
        sep="\n",
    )
    return bool(differences)


if __name__ == "__main__":
    sys.exit(main())
