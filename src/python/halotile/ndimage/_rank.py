"""The filters that select one element of each window."""

import operator
from typing import Any

from numpy.typing import ArrayLike

from .._adapters import Array
from ._arguments import Axes, Integers, Missing, Modes, convert_footprint
from ._dispatch import apply_filter
from ._plans import plan_selection


def minimum_filter(
    input: Array,
    size: Integers | None = None,
    footprint: ArrayLike | None = None,
    output: Any = None,
    mode: Modes = "reflect",
    cval: float = 0.0,
    origin: Integers = 0,
    *,
    axes: Axes = None,
    missing: Missing = "spread",
) -> Array:
    """The smallest element in a box, or under a footprint of three axes at most."""
    parameters = size, convert_footprint(footprint), origin, "min", None
    return apply_filter(plan_selection, input, output, missing, axes, mode, cval, *parameters)


def minimum_filter1d(
    input: Array,
    size: int,
    axis: int | str = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int = 0,
    *,
    missing: Missing = "spread",
) -> Array:
    """The smallest element in a window along one axis."""
    parameters = size, None, origin, "min", None
    return apply_filter(plan_selection, input, output, missing, (axis,), mode, cval, *parameters)


def maximum_filter(
    input: Array,
    size: Integers | None = None,
    footprint: ArrayLike | None = None,
    output: Any = None,
    mode: Modes = "reflect",
    cval: float = 0.0,
    origin: Integers = 0,
    *,
    axes: Axes = None,
    missing: Missing = "spread",
) -> Array:
    """The largest element in a box, or under a footprint of three axes at most."""
    parameters = size, convert_footprint(footprint), origin, "max", None
    return apply_filter(plan_selection, input, output, missing, axes, mode, cval, *parameters)


def maximum_filter1d(
    input: Array,
    size: int,
    axis: int | str = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int = 0,
    *,
    missing: Missing = "spread",
) -> Array:
    """The largest element in a window along one axis."""
    parameters = size, None, origin, "max", None
    return apply_filter(plan_selection, input, output, missing, (axis,), mode, cval, *parameters)


def median_filter(
    input: Array,
    size: Integers | None = None,
    footprint: ArrayLike | None = None,
    output: Any = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: Integers = 0,
    *,
    axes: Axes = None,
    missing: Missing = "spread",
) -> Array:
    """The middle element; of an even count, the upper of the two."""
    parameters = size, convert_footprint(footprint), origin, "median", None
    return apply_filter(plan_selection, input, output, missing, axes, mode, cval, *parameters)


def percentile_filter(
    input: Array,
    percentile: float,
    size: Integers | None = None,
    footprint: ArrayLike | None = None,
    output: Any = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: Integers = 0,
    *,
    axes: Axes = None,
    missing: Missing = "spread",
) -> Array:
    """Of n elements, sorted element min(n - 1, int(n * percentile / 100))."""
    parameters = size, convert_footprint(footprint), origin, "percentile", percentile
    return apply_filter(plan_selection, input, output, missing, axes, mode, cval, *parameters)


def rank_filter(
    input: Array,
    rank: int,
    size: Integers | None = None,
    footprint: ArrayLike | None = None,
    output: Any = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: Integers = 0,
    *,
    axes: Axes = None,
    missing: Missing = "spread",
) -> Array:
    """Sorted element `rank`. If missing elements are left out, the same percentile of the rest."""
    parameters = size, convert_footprint(footprint), origin, "rank", operator.index(rank)
    return apply_filter(plan_selection, input, output, missing, axes, mode, cval, *parameters)
