"""File-to-file cases, generated from a seed."""

import math
import random
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from inputs import InputSpec

TYPES = ("uint8", "int8", "int16", "uint16", "int32", "uint32", "float32", "float32", "float64")
INPUT_CODECS = ("none", "gzip", "gzip", "zstd", "lz4", "blosc", "bitshuffle")
OUTPUT_CODECS = ("none",) * 5 + ("gzip", "zstd", "lz4")
WINDOW_STEPS = ("box", "min", "max")
SIGMA_STEPS = ("gaussian", "gaussian", "gradient", "laplacian", "highpass")
OTHER_STEPS = ("sharpen", "sobel", "median", "taps", "mask", "max-mask", "sum")


@dataclass(frozen=True)
class Case:
    input_spec: InputSpec
    step: str  # or "sum", of the input and itself
    value: str
    radius: int
    codec: str  # of the output
    axes: str

    def get_options(self) -> dict[str, str]:
        step = {} if self.step == "sum" else {self.step: self.value}
        return {**step, "compress": self.codec, **({"axes": self.axes} if self.axes else {})}

    def __str__(self) -> str:
        options = (f"--{name} {Path(value).name}" for name, value in self.get_options().items())
        return " ".join([str(self.input_spec), *["sum"] * (self.step == "sum"), *options])


def sample_log_uniform(rng: random.Random, lowest: float, highest: float) -> int:
    return round(math.exp(rng.uniform(math.log(lowest), math.log(highest))))


def generate_shape(rng: random.Random, element_count: int) -> tuple[int, ...]:
    frames = (sample_log_uniform(rng, 2, element_count / 4096),) if rng.random() < 0.25 else ()
    element_count //= math.prod(frames)
    rows = (
        sample_log_uniform(rng, 8, element_count / 8)
        if rng.random() < 0.4
        else math.isqrt(element_count)
    )
    return (*frames, rows | 1, element_count // rows | 1)


def generate_input_spec(rng: random.Random, shape: tuple[int, ...]) -> InputSpec:
    dtype = rng.choice(TYPES)
    has_fill = dtype in ("int16", "int32", "float32", "float64") and rng.random() < 0.3
    missing_fraction = 0.1 if (has_fill or dtype.startswith("float")) and rng.random() < 0.35 else 0
    if rng.random() < 0.45:
        return InputSpec(shape, dtype, missing_fraction=missing_fraction, has_fill=has_fill)
    sides = [
        rng.choice([1, 1, 4]),
        sample_log_uniform(rng, 64, 2048),
        sample_log_uniform(rng, 64, 2048),
    ]
    chunks = tuple(map(min, shape, sides[-len(shape) :]))
    return InputSpec(shape, dtype, chunks, rng.choice(INPUT_CODECS), missing_fraction, has_fill)


def generate_step_value(rng: random.Random, step: str, directory: Path) -> tuple[str, int]:
    """The step's value, and the radius that comes of it."""
    max_count = {"median": 7, "mask": 31, "max-mask": 31}.get(step, 1000)
    radius = sample_log_uniform(rng, 1, min(max_count, rng.choice([16, 1000])))
    window = 2 * radius + 1
    if step in (*WINDOW_STEPS, "median"):
        return str(window), radius
    if step in (*SIGMA_STEPS, "sharpen"):
        return str(radius / 4) + ",1" * (step == "sharpen"), radius
    if step in ("sobel", "sum"):
        return "x", 1
    table = np.random.default_rng(window).random((1 if step == "taps" else window, window))
    if step == "max-mask":
        table[:] = np.hypot(*np.ogrid[-radius : radius + 1, -radius : radius + 1]) <= radius
    path = directory / f"{window}.txt"
    np.savetxt(path, table)
    return "@" * (step == "taps") + str(path), radius


def generate_case(rng: random.Random, element_count: tuple[float, float], directory: Path) -> Case:
    """Half of the cases are near the largest size, where start-up hides no slowness."""
    min_count, max_count = element_count
    shape = generate_shape(
        rng,
        sample_log_uniform(rng, rng.choice([min_count, max(min_count, max_count / 8)]), max_count),
    )
    axes = ""
    if rng.random() < 0.15:
        axes, shape = ("0,1", (*shape[1:], shape[0])) if len(shape) == 3 else ("1,0", shape)
    step = rng.choice(WINDOW_STEPS + SIGMA_STEPS + OTHER_STEPS)
    value, radius = generate_step_value(rng, step, directory)
    codec = rng.choice(OUTPUT_CODECS)
    return Case(
        generate_input_spec(rng, shape), step, value, radius, codec, "" if step == "sum" else axes
    )
