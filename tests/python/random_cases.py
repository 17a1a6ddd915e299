"""Seeded random steps, inputs and options."""

from dataclasses import dataclass, field

import numpy as np
from oracle import RANK_STEPS, Rules, build_step_arguments, compute_expected

STEPS = (
    *("gaussian", "box", "taps", "mask", "sobel", "gradient", "laplacian"),
    *("highpass", "sharpen", "min", "max", "max-mask", "median"),
)
SIGNED_STEPS = ("taps", "mask", "sobel", "gradient", "laplacian")
SCIPY_EDGES = ("reflect", "mirror", "nearest", "wrap", "zero")
EDGES = (*SCIPY_EDGES, "constant=3", "constant=nan")
DTYPES = (
    *("uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64"),
    *("float16", "float32", "float64"),
)
FILL = 77


def choose_item(rng, choices):
    return choices[rng.integers(len(choices))]


def generate_weights(rng, shape):
    """Asymmetric, to reveal a wrong flip. Half of the results have no negative weight."""
    weights = np.round(rng.uniform(choose_item(rng, (0, -1)), 1, shape), 3)
    weights[rng.random(shape) < 0.2] = 0
    weights.flat[rng.integers(weights.size)] = 0.75
    return weights


def generate_step(rng, name):
    def choose_pair(choices):
        return (
            (choose_item(rng, choices),) * 2
            if rng.random() < 0.5
            else (choose_item(rng, choices), choose_item(rng, choices))
        )

    if name == "sobel":
        return name, choose_item(rng, "yx")
    if name == "taps":
        return name, [generate_weights(rng, size) for size in choose_pair((1, 2, 3, 4, 7, 12))]
    if name in ("mask", "max-mask"):
        return name, generate_weights(rng, choose_pair((1, 2, 3, 4, 5, 9)))
    if name == "median":
        return name, choose_pair((1, 2, 3, 3, 4, 5, 7, 15))
    if name in ("box", "min", "max"):
        return name, choose_pair((1, 2, 3, 5, 8, 17, 18, 33))
    sigmas = choose_pair((0, 0.3, 0.5, 1, 1.7, 2, 3.2))
    return name, (sigmas[0], choose_item(rng, (-0.5, 0.7, 2))) if name == "sharpen" else sigmas


def generate_steps(rng, max_count=4):
    names = [choose_item(rng, STEPS) for _ in range(rng.integers(1, max_count + 1))]
    return [generate_step(rng, name) for name in names]


def generate_rules(rng, edges, missing=("skip",)):
    return Rules(
        edges=edges,
        missing=choose_item(rng, missing),
        correlate=rng.random() < 0.3,
        truncate=choose_item(rng, (4, 4, 2.5)),
        spacing=choose_item(rng, ((1, 1), (30, -0.5))),
    )


def generate_array(rng, shape, dtype):
    """Small enough for float16 results to stay finite. None equals FILL."""
    values = rng.uniform(0 if np.dtype(dtype).kind == "u" else -60, 120, shape).astype(dtype)
    values[values == FILL] = 1
    return values


def get_arithmetic_dtype(dtype):
    dtype = np.dtype(dtype)
    return "float64" if dtype != "float32" and dtype.itemsize >= 4 else "float32"


@dataclass
class Case:
    stored: np.ndarray
    steps: list
    rules: Rules
    attrs: dict = field(default_factory=dict)
    dtype: str | None = None
    options: list = field(default_factory=list)

    def decode_input(self):
        values = np.where(
            self.stored == self.attrs.get("_FillValue"), np.nan, self.stored.astype(float)
        )
        return values * self.attrs.get("scale_factor", 1) + self.attrs.get("add_offset", 0)

    def get_output_dtype(self):
        keeps_dtype = (
            all(name in RANK_STEPS for name, _ in self.steps) and "scale_factor" not in self.attrs
        )
        return np.dtype(
            self.dtype
            or (self.stored.dtype if keeps_dtype else get_arithmetic_dtype(self.stored.dtype))
        )

    def compute_expected(self):
        arithmetic_dtype = (
            "float64" if self.dtype == "float64" else get_arithmetic_dtype(self.stored.dtype)
        )
        values = self.decode_input()
        unpacking_error = (
            np.finfo(arithmetic_dtype).eps
            * np.nan_to_num(abs(values))
            * ("scale_factor" in self.attrs)
        )
        return compute_expected(values, self.steps, self.rules, arithmetic_dtype, unpacking_error)

    def build_arguments(self):
        dtype = ["--dtype", self.dtype] if self.dtype else []
        fill = ["--fill-value", FILL] if self.get_output_dtype().kind != "f" else []
        rules = self.rules.build_arguments(self.steps)
        return [*build_step_arguments(self.steps), *rules, *dtype, *fill, *self.options]


def generate_case(seed):
    """Covers missing elements, packing, stacks, narrow arrays and short bands."""
    rng = np.random.default_rng(seed)
    steps = generate_steps(rng)
    edges = (
        (choose_item(rng, EDGES),) * 2
        if rng.random() < 0.6
        else (choose_item(rng, EDGES), choose_item(rng, EDGES))
    )
    rules = generate_rules(rng, edges, ("skip", "skip", "fill", "spread"))
    shape = choose_item(rng, (1, 2, 5, 17, 37, 64)), choose_item(rng, (1, 3, 16, 31, 67, 131))
    missing_fraction = choose_item(rng, (0, 0.03, 0.3, 0.9))
    spreads = rules.missing == "spread" or any(name in SIGNED_STEPS for name, _ in steps)
    if spreads and (missing_fraction or "constant=nan" in edges):
        shape, missing_fraction = (47, 67), 0.001  # or nearly every result would be missing
    shape = *choose_item(rng, ((), (), (), (3,), (2, 1))), *shape
    stored = generate_array(
        rng, shape, choose_item(rng, (*DTYPES, "float32", "float32", "float32"))
    )
    case = Case(stored, steps, rules)

    is_missing = rng.random(shape) < missing_fraction
    if stored.dtype.kind == "f" and rng.random() < 0.7:
        stored[is_missing] = np.nan
    elif is_missing.any() or "constant=nan" in edges:
        stored[is_missing] = case.attrs["_FillValue"] = stored.dtype.type(FILL)
    if rng.random() < 0.2:
        case.attrs.update(scale_factor=0.37, add_offset=-11.5)
    case.dtype = choose_item(rng, DTYPES[:8] + DTYPES[9:]) if rng.random() < 0.3 else None
    case.options = [
        "--band-rows",
        choose_item(rng, (1, 3, 7, 16, 1000)),
        "--threads",
        choose_item(rng, (1, 2, 3)),
    ]
    return case
