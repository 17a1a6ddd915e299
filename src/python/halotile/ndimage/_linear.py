"""The weighted filters."""

from typing import Any

from numpy.typing import ArrayLike

from .._adapters import Array
from ._arguments import Axes, Floats, Integers, Missing, Modes, Radii, convert_linear_weights
from ._dispatch import apply_filter
from ._plans import (
    plan_difference,
    plan_gaussian,
    plan_gaussian_derivatives,
    plan_laplace,
    plan_mask,
    plan_taps,
    plan_uniform,
)


def gaussian_filter(
    input: Array,
    sigma: Floats,
    order: Integers = 0,
    output: Any = None,
    mode: Modes = "reflect",
    cval: complex = 0.0,
    truncate: float = 4.0,
    *,
    radius: Radii = None,
    axes: Axes = None,
    missing: Missing = "spread",
) -> Array:
    """A Gaussian, or its derivative of `order`, along each of `axes`."""
    parameters = sigma, order, truncate, radius
    return apply_filter(plan_gaussian, input, output, missing, axes, mode, cval, *parameters)


def gaussian_filter1d(
    input: Array,
    sigma: float,
    axis: int | str = -1,
    order: int = 0,
    output: Any = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    truncate: float = 4.0,
    *,
    radius: int | None = None,
    missing: Missing = "spread",
) -> Array:
    """A Gaussian, or its derivative of `order`, along one axis."""
    parameters = sigma, order, truncate, radius
    return apply_filter(plan_gaussian, input, output, missing, (axis,), mode, cval, *parameters)


def uniform_filter(
    input: Array,
    size: Integers = 3,
    output: Any = None,
    mode: Modes = "reflect",
    cval: complex = 0.0,
    origin: Integers = 0,
    *,
    axes: Axes = None,
    missing: Missing = "spread",
) -> Array:
    """The mean over a box."""
    return apply_filter(plan_uniform, input, output, missing, axes, mode, cval, size, origin)


def uniform_filter1d(
    input: Array,
    size: int,
    axis: int | str = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: int = 0,
    *,
    missing: Missing = "spread",
) -> Array:
    """The mean over a window along one axis."""
    return apply_filter(plan_uniform, input, output, missing, (axis,), mode, cval, size, origin)


def convolve1d(
    input: Array,
    weights: ArrayLike,
    axis: int | str = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: int = 0,
    *,
    missing: Missing = "spread",
) -> Array:
    """A weighted sum along one axis, with the weights reversed."""
    parameters = convert_linear_weights(weights, conjugates=False), origin, False
    return apply_filter(plan_taps, input, output, missing, (axis,), mode, cval, *parameters)


def convolve(
    input: Array,
    weights: ArrayLike,
    output: Any = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: Integers = 0,
    *,
    axes: Axes = None,
    missing: Missing = "spread",
) -> Array:
    """A weighted sum over three axes at most, with the weights reversed."""
    parameters = convert_linear_weights(weights, conjugates=False), origin, False
    return apply_filter(plan_mask, input, output, missing, axes, mode, cval, *parameters)


def correlate1d(
    input: Array,
    weights: ArrayLike,
    axis: int | str = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: int = 0,
    *,
    missing: Missing = "spread",
) -> Array:
    """A weighted sum along one axis, with complex weights conjugated."""
    parameters = convert_linear_weights(weights, conjugates=True), origin, True
    return apply_filter(plan_taps, input, output, missing, (axis,), mode, cval, *parameters)


def correlate(
    input: Array,
    weights: ArrayLike,
    output: Any = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: Integers = 0,
    *,
    axes: Axes = None,
    missing: Missing = "spread",
) -> Array:
    """A weighted sum over three axes at most, with complex weights conjugated."""
    parameters = convert_linear_weights(weights, conjugates=True), origin, True
    return apply_filter(plan_mask, input, output, missing, axes, mode, cval, *parameters)


def sobel(
    input: Array,
    axis: int | str = -1,
    output: Any = None,
    mode: Modes = "reflect",
    cval: complex = 0.0,
    *,
    missing: Missing = "spread",
) -> Array:
    """A central difference along `axis`, smoothed by 1, 2, 1 along every other axis."""
    return apply_filter(plan_difference, input, output, missing, (axis,), mode, cval, (1, 2, 1))


def prewitt(
    input: Array,
    axis: int | str = -1,
    output: Any = None,
    mode: Modes = "reflect",
    cval: complex = 0.0,
    *,
    missing: Missing = "spread",
) -> Array:
    """A central difference along `axis`, smoothed by 1, 1, 1 along every other axis."""
    return apply_filter(plan_difference, input, output, missing, (axis,), mode, cval, (1, 1, 1))


def laplace(
    input: Array,
    output: Any = None,
    mode: Modes = "reflect",
    cval: complex = 0.0,
    *,
    axes: Axes = None,
    missing: Missing = "spread",
) -> Array:
    """The sum of second differences, over three axes at most."""
    return apply_filter(plan_laplace, input, output, missing, axes, mode, cval)


def gaussian_gradient_magnitude(
    input: Array,
    sigma: Floats,
    output: Any = None,
    mode: Modes = "reflect",
    cval: float = 0.0,
    *,
    axes: Axes = None,
    truncate: float = 4.0,
    radius: Radii = None,
    missing: Missing = "spread",
) -> Array:
    """The length of the Gaussian gradient, over three axes at most."""
    parameters = "gradient", sigma, truncate, radius
    return apply_filter(
        plan_gaussian_derivatives, input, output, missing, axes, mode, cval, *parameters
    )


def gaussian_laplace(
    input: Array,
    sigma: Floats,
    output: Any = None,
    mode: Modes = "reflect",
    cval: complex = 0.0,
    *,
    axes: Axes = None,
    truncate: float = 4.0,
    radius: Radii = None,
    missing: Missing = "spread",
) -> Array:
    """The sum of Gaussian second derivatives, over three axes at most."""
    parameters = "laplacian", sigma, truncate, radius
    return apply_filter(
        plan_gaussian_derivatives, input, output, missing, axes, mode, cval, *parameters
    )
