"""Grey morphology with flat structuring elements."""

from typing import Any

from numpy.typing import ArrayLike

from .._adapters import Array
from ._arguments import Axes, Integers, Missing, Modes, convert_footprint
from ._dispatch import apply_filter
from ._plans import plan_morphology


def grey_erosion(
    input: Array,
    size: Integers | None = None,
    footprint: ArrayLike | None = None,
    structure: ArrayLike | None = None,
    output: Any = None,
    mode: Modes = "reflect",
    cval: float = 0.0,
    origin: Integers = 0,
    *,
    axes: Axes = None,
    missing: Missing = "spread",
) -> Array:
    """The minimum over the window."""
    parameters = size, convert_footprint(footprint, structure), origin, ("min",), 0
    return apply_filter(plan_morphology, input, output, missing, axes, mode, cval, *parameters)


def grey_dilation(
    input: Array,
    size: Integers | None = None,
    footprint: ArrayLike | None = None,
    structure: ArrayLike | None = None,
    output: Any = None,
    mode: Modes = "reflect",
    cval: float = 0.0,
    origin: Integers = 0,
    *,
    axes: Axes = None,
    missing: Missing = "spread",
) -> Array:
    """The maximum over the reflected window."""
    parameters = size, convert_footprint(footprint, structure), origin, ("max",), 0
    return apply_filter(plan_morphology, input, output, missing, axes, mode, cval, *parameters)


def grey_opening(
    input: Array,
    size: Integers | None = None,
    footprint: ArrayLike | None = None,
    structure: ArrayLike | None = None,
    output: Any = None,
    mode: Modes = "reflect",
    cval: float = 0.0,
    origin: Integers = 0,
    *,
    axes: Axes = None,
    missing: Missing = "spread",
) -> Array:
    """An erosion, then a dilation."""
    parameters = size, convert_footprint(footprint, structure), origin, ("min", "max"), 0
    return apply_filter(plan_morphology, input, output, missing, axes, mode, cval, *parameters)


def grey_closing(
    input: Array,
    size: Integers | None = None,
    footprint: ArrayLike | None = None,
    structure: ArrayLike | None = None,
    output: Any = None,
    mode: Modes = "reflect",
    cval: float = 0.0,
    origin: Integers = 0,
    *,
    axes: Axes = None,
    missing: Missing = "spread",
) -> Array:
    """A dilation, then an erosion."""
    parameters = size, convert_footprint(footprint, structure), origin, ("max", "min"), 0
    return apply_filter(plan_morphology, input, output, missing, axes, mode, cval, *parameters)


def white_tophat(
    input: Array,
    size: Integers | None = None,
    footprint: ArrayLike | None = None,
    structure: ArrayLike | None = None,
    output: Any = None,
    mode: Modes = "reflect",
    cval: float = 0.0,
    origin: Integers = 0,
    *,
    axes: Axes = None,
    missing: Missing = "spread",
) -> Array:
    """The input minus its opening."""
    parameters = size, convert_footprint(footprint, structure), origin, ("min", "max"), 1
    return apply_filter(plan_morphology, input, output, missing, axes, mode, cval, *parameters)


def black_tophat(
    input: Array,
    size: Integers | None = None,
    footprint: ArrayLike | None = None,
    structure: ArrayLike | None = None,
    output: Any = None,
    mode: Modes = "reflect",
    cval: float = 0.0,
    origin: Integers = 0,
    *,
    axes: Axes = None,
    missing: Missing = "spread",
) -> Array:
    """The closing minus the input."""
    parameters = size, convert_footprint(footprint, structure), origin, ("max", "min"), -1
    return apply_filter(plan_morphology, input, output, missing, axes, mode, cval, *parameters)
