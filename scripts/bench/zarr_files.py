"""File-to-file speed of Zarr, beside threaded tensorstore, dask, and halotile on HDF5."""

import argparse
import importlib.util
import math
import os
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from inputs import HYPERSLAB_ELEMENTS, InputSpec

CODECS: dict[str, list[dict[str, Any]]] = {
    "none": [],
    "zstd": [{"name": "zstd", "configuration": {"level": 3}}],
    "blosc": [
        {"name": "blosc", "configuration": {"cname": "zstd", "clevel": 5, "shuffle": "shuffle"}}
    ],
}


def write_store(path: Path, spec: InputSpec) -> None:
    """One layer of chunks is encoded, and its files are copied for the other layers."""
    import tensorstore

    assert spec.chunks
    metadata = {
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": spec.chunks}},
        "codecs": [{"name": "bytes", "configuration": {"endian": "little"}}, *CODECS[spec.codec]],
    }
    store = tensorstore.open(
        {"driver": "zarr3", "kvstore": f"file://{path}", "metadata": metadata},
        create=True,
        shape=spec.shape,
        dtype=spec.dtype,
        context=tensorstore.Context({"file_io_sync": False}),
    ).result()
    layer_count = math.ceil(spec.shape[0] / spec.chunks[0])
    layer_elements = spec.chunks[0] * math.prod(spec.shape[1:])
    period = min(layer_count, max(1, HYPERSLAB_ELEMENTS // layer_elements))
    length = min(period * spec.chunks[0], spec.shape[0])
    store[:length].write(spec.generate_values(length)).result()
    for layer in range(period, layer_count):
        shutil.copytree(path / "c" / str(layer % period), path / "c" / str(layer))


def remove_path(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


def measure_command(command: list[object], target: Path, repeats: int) -> str:
    """The median time, the peak memory and the output's size."""
    arguments = list(map(str, command))
    times = []
    for _ in range(repeats):
        remove_path(target)
        start = time.perf_counter()
        _, status, usage = os.wait4(os.posix_spawn(arguments[0], arguments, os.environ), 0)
        times.append(time.perf_counter() - start)
        assert status == 0, arguments
    size = sum(file.stat().st_size for file in (target, *target.rglob("*")) if file.is_file())
    remove_path(target)
    return (
        f"{statistics.median_low(times):7.3f} s, {usage.ru_utime + usage.ru_stime:6.2f} CPU s, "
        f"peak {usage.ru_maxrss >> 10:5} MiB, output {size / 2**20:8.1f} MiB"
    )


def run_case(options: argparse.Namespace, case: str, directory: Path) -> None:
    side, edge, steps = options.side, options.edge, options.steps
    spec, command, argument = {
        "zstd": (InputSpec((side, side), "float32", (512, 512), "zstd"), "gaussian", "2"),
        "none": (InputSpec((side, side), "float32", (512, 512)), "gaussian", "2"),
        "volume": (InputSpec((edge,) * 3, "uint16", (64,) * 3, "blosc"), "gaussian", "2"),
        "rechunk": (
            InputSpec((steps, 360, 720), "float32", (1, 360, 720), "zstd"),
            "rechunk",
            f"{steps}x16x16",
        ),
    }[case]
    source, target = directory / "in.zarr", directory / "out.zarr"
    # In a child, since a process starts with the peak memory of its parent.
    if (child := os.fork()) == 0:
        write_store(source, spec)
        if case == "none":
            InputSpec(spec.shape).write(directory / "in.h5")
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
    verb, *steps_text = {
        "volume": ("filter", "--gaussian", "2,2,2", "--dtype", "uint16"),
        "rechunk": ("convert", "--chunks", argument),
    }.get(case, ("filter", "--gaussian", "2"))
    halotile = [options.build / "halotile", verb, "--quiet", "--no-sync", *steps_text]
    commands = {"halotile": ([*halotile, source, target], target)}
    packages = ["dask", "zarr"] if command == "rechunk" else ["cv2"]
    if case == "none":
        files = [directory / "in.h5", directory / "out.h5"]
        commands["halotile, HDF5"] = ([*halotile, *files], files[1])
    elif not all(map(importlib.util.find_spec, packages)):
        print(f"the peer is skipped: it needs {' and '.join(packages)}")
    elif not options.no_peers:
        script = [sys.executable, Path(__file__).with_name("zarr_peers.py"), command]
        name = "dask" if command == "rechunk" else "tensorstore"
        commands[name] = ([*script, source, target, argument], target)
    print(f"{spec}: {verb} {' '.join(steps_text)}")
    for name, (arguments, output) in commands.items():
        repeats = options.repeats if name.startswith("halotile") else options.peer_repeats
        print(f"  {name:15}{measure_command(arguments, output, repeats)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["zstd", "volume", "none", "rechunk"])
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--directory", help="for the files (a temporary one)")
    parser.add_argument("--side", type=int, default=16384, help="of the matrices")
    parser.add_argument("--edge", type=int, default=1024, help="of the volume")
    parser.add_argument("--steps", type=int, default=2048, help="of the time series")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--peer-repeats", type=int, default=3)
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    if not importlib.util.find_spec("tensorstore"):
        sys.exit("skipped: tensorstore, which writes the inputs, is not installed")
    for case in options.cases:
        with tempfile.TemporaryDirectory(dir=options.directory) as name:
            run_case(options, case, Path(name))


if __name__ == "__main__":
    main()
