"""Times every step on a GPU beside a device copy, NPP and CuPy, with the data on the device.

Run it with `make bench-kernels`. Each result of halotile is first compared with scipy's on a corner
of the array. The targets were set for an H100 and the default size.
"""

import argparse
import statistics
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import cupy as cp
import cupyx.scipy.ndimage as cupy_ndimage
import numpy as np
import scipy.ndimage
from kernel_calls import Array, Call, Halotile, Npp

CORNER = 48  # elements each way that are compared with scipy
REACH = 520  # more than any radius below
PEER_RADII = (1, 2, 4, 8, 16, 32, 64, 128)
OTHER_RADII = (3, 6, 12, 15, 17, 20, 24, 31, 33, 37, 40, 41, 48, 49, 56, 96, 256, 512)

# A step in the terms of scipy or CuPy: (ndimage module, array, output) -> result.
Formula = Callable[[Any, Array, Array], Array]


def measure_milliseconds(call: Call, repeats: int) -> float:
    """The median of calls that are queued back to back, after one to warm up."""
    events = [cp.cuda.Event() for _ in range(repeats + 1)]
    for event in events:
        call()
        event.record()
    events[-1].synchronize()
    return float(statistics.median(map(cp.cuda.get_elapsed_time, events, events[1:])))


@dataclass
class Times:
    name: str
    ours: float
    npp: float | None
    cupy: float | None


@dataclass
class Target:
    text: str
    limit: float  # in milliseconds


def compute_gaussian_taps(radius: int) -> Any:
    taps = np.exp(-(np.linspace(-2, 2, 2 * radius + 1) ** 2))
    return taps / taps.sum()


def make_separable_formula(taps: Any) -> Formula:
    def apply_formula(ndimage: Any, array: Array, output: Array) -> Array:
        weights = cp.get_array_module(array).asarray(taps, dtype=array.dtype)
        return ndimage.convolve1d(ndimage.convolve1d(array, weights, 1), weights, 0, output)

    return apply_formula


def make_plain_formula(function: str, *arguments: Any, **options: Any) -> Formula:
    def apply_formula(ndimage: Any, array: Array, output: Array) -> Array:
        convert = cp.get_array_module(array).asarray
        given = [convert(a, dtype="float32") if isinstance(a, np.ndarray) else a for a in arguments]
        return getattr(ndimage, function)(array, *given, output=output, **options)

    return apply_formula


def make_unsharp_formula(keep: float, amount: float) -> Formula:
    def apply_formula(ndimage: Any, array: Array, output: Array) -> Array:
        return (keep + amount) * array - amount * ndimage.gaussian_filter(array, 2, output=output)

    return apply_formula


class Bench:
    def __init__(self, library: str, size: int) -> None:
        self.halotile, self.npp = Halotile(library), Npp()
        self.source = cp.random.default_rng(0).random((size, size), dtype="float32")
        self.between, self.target = cp.empty_like(self.source), cp.empty_like(self.source)
        self.copy = measure_milliseconds(lambda: cp.copyto(self.target, self.source), 21)
        device = cp.cuda.Device().attributes
        lanes = 64 if cp.cuda.Device().compute_capability in ("75", "80") else 128
        self.fmas_per_ms = lanes * device["MultiProcessorCount"] * device["ClockRate"]

    def measure(
        self,
        name: str,
        step: tuple[str, Any],
        formula: Formula,
        npp_calls: Sequence[Call] = (),
        source: Array = None,
        peers: bool = True,
        tolerance: float = 1e-5,
    ) -> Times:
        source = self.source if source is None else source
        target = cp.full(source.shape, np.nan, np.promote_types(source.dtype, "float32"))
        ours = measure_milliseconds(self.halotile.filter(source, target, *step), 9)
        self.check(name, formula, source, target, tolerance)
        if not peers:
            return Times(name, ours, None, None)
        npp = min((measure_milliseconds(call, 3) for call in npp_calls), default=None)
        return Times(name, ours, npp, self.time_cupy(formula, source, target))

    def check(
        self, name: str, formula: Formula, source: Array, target: Array, tolerance: float
    ) -> None:
        corner = source[: CORNER + REACH, : CORNER + REACH].get().astype("float64")
        expected = formula(scipy.ndimage, corner, None)[:CORNER, :CORNER]
        error = np.abs(target[:CORNER, :CORNER].get() - expected).max()
        if not error <= tolerance * max(1, np.abs(expected).max()):
            raise SystemExit(f"{name}: halotile differs from scipy by {error}")

    def time_cupy(self, formula: Formula, source: Array, target: Array) -> float:
        return measure_milliseconds(lambda: formula(cupy_ndimage, source, target), 1)

    def run(self, parts: Sequence[str]) -> None:
        for part in parts:
            getattr(self, f"time_{part}")()

    def print_row(self, times: Times, *targets: Target) -> None:
        peers = [f"{ms:8.2f}" if ms else f"{'':8}" for ms in (times.npp, times.cupy)]
        verdicts = [f"{t.text}: {'met' if times.ours <= t.limit else 'MISSED'}" for t in targets]
        ratio = times.ours / self.copy
        print(
            f"{times.name:22}{times.ours:8.3f}{ratio:8.2f}",
            *peers,
            "",
            "; ".join(verdicts),
            flush=True,
        )

    def make_copy_target(self, ratio: float) -> Target:
        return Target(f"{ratio:.2f}x copy", ratio * self.copy)

    def time_radius(self, radius: int, name: str = "", source: Array = None) -> Times:
        taps = compute_gaussian_taps(radius)
        d_taps = cp.asarray(taps, dtype="float32")
        npp_calls = [partial(self.npp.separable, self.source, self.between, self.target, d_taps)]
        if radius <= 4:  # past that, its time grows with the square of the radius
            npp_calls.append(partial(self.npp.gaussian, self.source, self.target, d_taps))
        peers = radius in PEER_RADII and source is None
        step = "taps", taps[None]
        return self.measure(
            f"radius {radius}{name}", step, make_separable_formula(taps), npp_calls, source, peers
        )

    def get_radius_targets(
        self, radius: int, ms: float, line: dict[int, Times]
    ) -> Iterator[Target]:
        at_peak = 2 * (2 * radius + 1) * self.source.size / self.fmas_per_ms
        if radius <= 16:
            yield self.make_copy_target(1.10)
        elif radius >= 32:
            yield Target(f"75% of FMA peak (has {at_peak / ms:.0%})", at_peak / 0.75)
        if radius not in line and radius < max(line):
            on_line = np.interp(radius, list(line), [times.ours for times in line.values()])
            yield Target("1.25x its neighbours", 1.25 * float(on_line))

    def time_radii(self) -> None:
        line = {radius: self.time_radius(radius) for radius in PEER_RADII}
        for radius in sorted(PEER_RADII + OTHER_RADII):
            times = line.get(radius) or self.time_radius(radius)
            self.print_row(times, *self.get_radius_targets(radius, times.ours, line))
        odd = self.source[:, 1:].copy()
        for radius in (1, 8, 16, 32, 64):
            limit = 1.25 * line[radius].ours
            self.print_row(
                self.time_radius(radius, ", odd width", odd), Target("1.25x even width", limit)
            )

    def time_other_data(self) -> None:
        self.print_row(self.time_radius(8, ", float64", self.source.astype("float64")))
        self.print_row(self.time_radius(64, ", float64", self.source.astype("float64")))
        with_missing = self.source.copy()
        with_missing[CORNER + REACH :: 7, ::5] = np.nan
        self.print_row(self.time_radius(8, ", missing", with_missing))

    def time_step(self, times: Times, *targets: Target) -> None:
        faster_peer = min(ms for ms in (times.npp, times.cupy) if ms)
        usual = Target("2x the peers or 1.15x copy", max(faster_peer / 2, 1.15 * self.copy))
        self.print_row(times, usual, *targets)

    def time_named(self, text: str, formula: Formula, *npp_calls: Call, **options: Any) -> Times:
        name, value = text.split()
        return self.measure(text, (name, value), formula, npp_calls, **options)

    def time_square(self, name: str, size: int, *mask: Array) -> Call:
        return partial(self.npp.square, name, self.source, self.target, size, *mask)

    def time_weighted_steps(self) -> None:
        sobel = self.time_square(
            "Filter", 3, cp.outer(cp.array([1, 2, 1]), cp.arange(-1, 2)).astype("f")
        )
        self.time_step(
            self.time_named("sobel x", make_plain_formula("sobel", 1), sobel),
            self.make_copy_target(1.3),
        )
        # scipy's derivative taps are a little biased, and halotile's are not.
        for step, function in ("gradient", "gradient_magnitude"), ("laplacian", "laplace"):
            self.time_step(
                self.time_named(
                    f"{step} 2", make_plain_formula(f"gaussian_{function}", 2), tolerance=1e-3
                )
            )
        self.time_step(self.time_named("highpass 2", make_unsharp_formula(0, 1)))
        self.time_step(self.time_named("sharpen 2,1.5", make_unsharp_formula(1, 1.5)))
        self.time_step(
            self.time_named(
                "box 5", make_plain_formula("uniform_filter", 5), self.time_square("FilterBox", 5)
            )
        )
        box = self.time_named("box 65", make_plain_formula("uniform_filter", 65))
        self.time_step(box, Target("20x CuPy", (box.cupy or 0) / 20))

    def time_mask_steps(self) -> None:
        for size in 5, 9:
            mask = np.random.default_rng(size).random((size, size)) + 0.1
            npp = [self.time_square("Filter", size, cp.asarray(mask, dtype="float32"))]
            times = self.measure(
                f"mask {size}", ("mask", mask), make_plain_formula("convolve", mask), npp
            )
            self.time_step(times, *([self.make_copy_target(1.3)] if size == 5 else []))
        mask, image = mask[:5, :5], (self.source * 256).astype("uint8")
        self.time_step(
            self.measure(
                "mask 5, uint8", ("mask", mask), make_plain_formula("convolve", mask), (), image
            )
        )
        ones = "max-mask", np.ones((5, 5))
        self.time_step(self.measure("max-mask 5", ones, make_plain_formula("maximum_filter", 5)))

    def time_rank_steps(self) -> None:
        dilate = self.time_square("Dilate", 5, cp.ones(25, "uint8"))
        self.time_step(
            self.time_named("max 5", make_plain_formula("maximum_filter", 5), dilate),
            self.make_copy_target(1.3),
        )
        self.time_step(self.time_named("min 5", make_plain_formula("minimum_filter", 5)))
        wide = self.time_named("max 65", make_plain_formula("maximum_filter", 65))
        self.time_step(wide, Target("20x CuPy", (wide.cupy or 0) / 20))
        for size in 3, 5:
            npp = partial(self.npp.median, self.source, self.target, size)
            times = self.time_named(
                f"median {size}", make_plain_formula("median_filter", size), npp
            )
            beats_cupy = Target("5x CuPy", (times.cupy or 0) / 5)
            self.time_step(times, self.make_copy_target(1.3) if size == 3 else beats_cupy)

    def time_sums(self) -> None:
        for count in 2, 4:
            terms = [self.source + i for i in range(count)]
            ours = measure_milliseconds(self.halotile.sum(terms, self.target), 9)
            add_with_cupy: Callable[[], Array] = partial(reduce, cp.add, terms)
            if not cp.array_equal(self.target, add_with_cupy()):
                raise SystemExit(f"sum of {count}: halotile differs from CuPy")
            times = Times(f"sum of {count}", ours, None, measure_milliseconds(add_with_cupy, 3))
            self.print_row(times, Target("90% of a copy's rate", self.copy * (count + 1) / 2 / 0.9))


class WarmUp(Bench):
    """Has CuPy compile its kernels side by side. One by one, that takes longer than the timing."""

    def __init__(self, library: str, pool: ThreadPoolExecutor) -> None:
        super().__init__(library, 1024)
        self.pool = pool

    def time_cupy(self, formula: Formula, source: Array, target: Array) -> float:
        self.pool.submit(formula, cupy_ndimage, source, target)
        return 1

    def check(self, *_: Any) -> None:
        pass

    def print_row(self, *_: Any) -> None:
        pass


def main() -> None:
    parts = ["radii", "other_data", "weighted_steps", "mask_steps", "rank_steps", "sums"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library", default="build/bench_kernels.so")
    parser.add_argument("--size", type=int, default=16384, help="rows and columns")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    arguments = parser.parse_args()

    with ThreadPoolExecutor() as pool:
        WarmUp(arguments.library, pool).run(arguments.only)
    bench = Bench(arguments.library, arguments.size)
    name = cp.cuda.runtime.getDeviceProperties(0)["name"].decode()
    print(f"{name}, {arguments.size} x {arguments.size} float32; a copy takes {bench.copy:.3f} ms")
    print(f"{'ms':22}{'halotile':>8}{'/ copy':>8} {'NPP':>8} {'CuPy':>8}  targets")
    bench.run(arguments.only)


if __name__ == "__main__":
    main()
