"""File-to-file speed and memory, beside the peers and the ceilings, in one run."""

import argparse
import importlib.util
import json
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
from inputs import InputSpec
from timing import Bench

BLUR = "--gaussian 2"


@dataclass
class Result:
    case: str
    halotile: float
    others: dict[str, float]
    unit: str = "s"

    def __str__(self) -> str:
        others = (
            f"{name} {value:.3f} ({value / self.halotile:.2f}x)"
            for name, value in self.others.items()
        )
        return f"{self.case}: {self.halotile:.3f} {self.unit}" + "".join(
            f"; {text}" for text in others
        )


class Suite:
    """Each group measures arrays of `side`, or of half that where the peers take minutes."""

    def __init__(self, bench: Bench, side: int) -> None:
        self.bench = bench
        self.large = InputSpec((side, side))
        self.half = InputSpec((side // 2, side // 2))
        self.has_gpu = bench.has_gpu()
        self.libraries = ["opencv", *(["cupy"] if self.has_gpu else [])]

    def time_peers(self, step: str, codec: str = "none") -> dict[str, float]:
        return {library: self.bench.time_peer(library, step, codec) for library in self.libraries}

    def time_main(self) -> Iterator[Result]:
        bench = self.bench
        bench.prepare_input(self.large)
        others = self.time_peers(BLUR)
        if importlib.util.find_spec("dask_image"):
            others["dask"] = bench.time_peer("dask", BLUR)
        others |= bench.time_interleaved(
            {"copy": bench.build_copy_command(), "ours": bench.build_command(f"--no-sync {BLUR}")}
        )
        blur = others.pop("ours")
        others["default options"] = bench.time_command(bench.build_command(BLUR))
        yield Result(f"{self.large} {BLUR}", blur, others)
        if self.has_gpu:
            yield Result(
                "with --devices cuda",
                bench.time_halotile(f"{BLUR} --devices cuda"),
                {"cupy": others["cupy"]},
            )
        variants = bench.time_variants(
            BLUR, f"{BLUR} --verify 0", f"--median 3 {BLUR} --sobel x", "--box 1001"
        )
        yield Result(BLUR, variants.pop(BLUR), variants)
        yield Result(
            "--gaussian 32", bench.time_halotile("--gaussian 32"), self.time_peers("--gaussian 32")
        )

    def time_devices(self) -> Iterator[Result]:
        self.bench.prepare_input(self.large)
        for sigma in (2, 8, 12, 32):
            names = ("auto", "cpu", "cuda")[: 2 + self.has_gpu]
            choices = [f"--gaussian {sigma} --devices {name}" for name in names]
            auto, *named = self.bench.time_variants(*choices).values()
            yield Result(choices[0], auto, dict(zip(names[1:], named, strict=True)))

    def time_cold(self) -> Iterator[Result]:
        bench = self.bench
        bench.prepare_input(self.large)
        copies: dict[str, list[object]] = {
            "dd": ["dd", f"if={bench.source}", f"of={bench.target}", "bs=16M", "conv=fsync"],
            "cp": ["sh", "-c", 'cp "$0" "$1" && sync "$1"', bench.source, bench.target],
        }
        others = {name: bench.time_command(copy, cold=True) for name, copy in copies.items()}
        others["--no-resume"] = bench.time_command(
            bench.build_command(f"{BLUR} --no-resume"), cold=True
        )
        yield Result(
            "cold and flushed", bench.time_command(bench.build_command(BLUR), cold=True), others
        )

    def time_memory(self) -> Iterator[Result]:
        side = self.large.shape[0]
        for input_spec in (self.large, InputSpec((2 * side, 2 * side))):
            self.bench.prepare_input(input_spec)
            for options in ("--devices cpu", "--devices cpu --memory 128M"):
                yield Result(
                    f"{input_spec} {options}",
                    self.bench.measure_peak_mib(f"{BLUR} {options}"),
                    {},
                    "MiB",
                )

    def time_huge(self) -> Iterator[Result]:
        bench, blur = self.bench, f"--no-sync {BLUR}"
        for side in (self.large.shape[0], 2 * self.large.shape[0]):
            bench.prepare_input(InputSpec((side, side)))
            times = bench.time_interleaved(
                {
                    "ours": bench.build_command(blur),
                    "--no-resume": bench.build_command(f"{blur} --no-resume"),
                    "copy": bench.build_copy_command(),
                }
            )
            yield Result(f"{bench.input_spec} {BLUR}", times.pop("ours"), times)

    def time_codecs(self) -> Iterator[Result]:
        bench = self.bench
        for codec in ("gzip", "zstd", "bitshuffle"):
            bench.prepare_input(replace(self.half, chunks=(512, 512), codec=codec))
            yield Result(
                f"{bench.input_spec}, plain out",
                bench.time_halotile(BLUR),
                {"opencv": bench.time_peer("opencv", BLUR)},
            )
            if codec == "gzip":
                yield from self.time_gzip_in_and_out()

    def time_gzip_in_and_out(self) -> Iterator[Result]:
        bench, options = self.bench, f"{BLUR} --compress gzip"
        others = {"opencv": bench.time_peer("opencv", BLUR, "gzip")}
        sizes = {"h5py": bench.target.stat().st_size / 2**20}
        others["--no-resume"] = bench.time_halotile(f"{options} --no-resume")
        yield Result("gzip in and out", bench.time_halotile(options), others)
        yield Result("its size", bench.target.stat().st_size / 2**20, sizes, "MiB")

    def time_ranks(self) -> Iterator[Result]:
        bench = self.bench
        bench.prepare_input(replace(self.large, chunks=(512, 512), codec="gzip"))
        command = bench.build_command(
            f"{BLUR} --compress gzip --no-sync --threads 4", "halotile-mpi"
        )
        launcher = ["env", "HWLOC_COMPONENTS=-opencl,-gl,-cuda,-nvml,-pci,-linuxio"]
        launcher += ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
        launcher += ["--mca", "pml", "ob1", "--mca", "btl", "self,vader", "-n"]  # one node
        one, four = (bench.time_command([*launcher, count, *command]) for count in (1, 4))
        others = {"1 rank": one, "mpirun alone": bench.time_command([*launcher, 4, "true"])}
        yield Result("4 ranks of 4 threads, gzip in and out", four, others)
        few, many = (
            bench.time_halotile(f"{BLUR} --compress gzip --threads {threads}")
            for threads in (4, 16)
        )
        yield Result("16 threads without MPI", many, {"4 threads": few})

    def time_layouts(self) -> Iterator[Result]:
        self.bench.prepare_input(self.half)
        plain = {"contiguous": self.bench.time_halotile(BLUR)}
        element_count = int(np.prod(self.half.shape))
        stacks = [InputSpec((element_count // side**2, side, side)) for side in (2048, 64)]
        chunked = [replace(self.half, chunks=(side, side)) for side in (100, 512)]
        with_missing = [replace(self.half, missing_fraction=0.3), replace(self.half, has_fill=True)]
        for input_spec in (*chunked, *stacks, *with_missing):
            self.bench.prepare_input(input_spec)
            yield Result(str(input_spec), self.bench.time_halotile(BLUR), plain)
        self.bench.prepare_input(self.half)
        yield Result("--axes 1,0", self.bench.time_halotile(f"{BLUR} --axes 1,0"), plain)

    def time_steps(self) -> Iterator[Result]:
        bench = self.bench
        bench.prepare_input(self.half)
        mask = bench.directory / "mask.txt"
        np.savetxt(mask, np.arange(1, 26).reshape(5, 5))
        steps = "gaussian 2;box 5;box 65;sobel x;gradient 2;laplacian 2;highpass 2;sharpen 2,1"
        for step in f"{steps};mask {mask};min 5;max 65;median 3;median 5".split(";"):
            ours = bench.time_halotile(f"--{step} --devices cpu")
            yield Result(
                f"--{step.replace(str(mask), '5x5')}",
                ours,
                {"opencv": bench.time_peer("opencv", f"--{step}")},
            )

    def time_sizes(self) -> Iterator[Result]:
        self.bench.prepare_input(self.large)
        whole = {"all": self.bench.time_halotile(BLUR)}
        self.bench.prepare_input(InputSpec((round(self.large.shape[0] / 10**0.5),) * 2))
        yield Result("a tenth of the elements", self.bench.time_halotile(BLUR), whole)
        self.bench.prepare_input(InputSpec((1000, 1000)))
        peers = {library: self.bench.time_peer(library, BLUR) for library in ("opencv", "scipy")}
        yield Result(str(self.bench.input_spec), self.bench.time_halotile(BLUR), peers)


GROUPS = (
    "main",
    "devices",
    "cold",
    "sizes",
    "memory",
    "huge",
    "codecs",
    "ranks",
    "layouts",
    "steps",
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=GROUPS, help=" ".join(GROUPS))
    parser.add_argument("--side", type=int, default=32768)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--directory", default=".", help="on the disk to measure")
    parser.add_argument("--time-budget", type=float, default=2, help="seconds to repeat a case for")
    parser.add_argument("--json", type=Path, help="also save the results")
    arguments = parser.parse_args()
    results = []
    with tempfile.TemporaryDirectory(dir=arguments.directory) as directory:
        suite = Suite(
            Bench(arguments.build, Path(directory), arguments.time_budget), arguments.side
        )
        for name in arguments.groups:
            group: Callable[[], Iterator[Result]] = getattr(suite, f"time_{name}")
            for result in group():
                print(result, flush=True)
                results.append(asdict(result))
                if arguments.json:
                    arguments.json.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
