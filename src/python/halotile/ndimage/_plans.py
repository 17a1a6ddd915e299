"""scipy's arguments as plans. Each planner takes the array's rank, then axes, mode and cval."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._errors import UsageError
from .._library import Setting, Weights
from .._settings import convert_weights, format_value
from ._arguments import (
    broadcast_to_axes,
    convert_modes,
    get_values,
    normalize_axes,
    order_weight_axes,
    require_integer,
    require_real,
)
from ._calls import Axis, Plan, StepBuilder, build_call, build_separable_plan, format_list

_MAX_MASK_SIDE = 63
_NEGLIGIBLE_SIGMA = 1e-15  # scipy does not filter such an axis


def _check_derivative(plan: Plan) -> Plan:
    """A later call would pad derivatives with cval, as if they were elements."""
    if plan.is_split and not all(map(math.isnan, plan.get_padding_values())):
        raise UsageError("a derivative over four or more axes needs cval=0, or another mode")
    return plan


def _build_gaussian_steps(name: str) -> StepBuilder:
    def build_steps(axes: Sequence[Axis]) -> list[Setting]:
        has_derivative = name != "gaussian" or any(axis.order for axis in axes)
        return [
            (name, format_list(axes, "sigma")),
            ("radius", format_list(axes, "radius")),
            *([("order", format_list(axes, "order"))] if name == "gaussian" else []),
            *([("derivative-taps", "scipy")] if has_derivative else []),
        ]

    return build_steps


def _build_gaussian_axis(axis: Axis, sigma: Any, order: Any, truncate: Any, radius: Any) -> Axis:
    extent = require_real("truncate", truncate) * require_real("sigma", sigma)
    if not (sigma >= 0 and 0 <= extent < math.inf):
        raise UsageError(f"sigma and truncate must be finite and 0 or more: {sigma}, {truncate}")
    radius = int(extent + 0.5) if radius is None else require_integer("radius", radius)
    return axis._replace(sigma=float(sigma), order=require_integer("order", order), radius=radius)


def _build_gaussian_axes(
    numbers: list[int], mode: Any, cval: Any, sigma: Any, order: Any, truncate: Any, radius: Any
) -> list[Axis]:
    count = len(numbers)
    columns = (
        broadcast_to_axes("sigma", sigma, count),
        broadcast_to_axes("order", order, count),
        broadcast_to_axes("radius", radius, count),
    )
    rows = zip(numbers, convert_modes(mode, cval, count), *columns, strict=True)
    axes = [_build_gaussian_axis(Axis(n, e), s, o, truncate, r) for n, e, s, o, r in rows]
    return [axis for axis in axes if axis.sigma > _NEGLIGIBLE_SIGMA]


def plan_gaussian(rank: int, axes: Any, *arguments: Any) -> Plan:
    """`arguments` are mode, cval, sigma, order, truncate and radius."""
    filtered_axes = _build_gaussian_axes(normalize_axes(axes, rank), *arguments)
    plan = build_separable_plan(_build_gaussian_steps("gaussian"), filtered_axes, rank)
    return _check_derivative(plan) if any(axis.order for axis in filtered_axes) else plan


def _map_to_axes(name: str, value: Any, numbers: list[int]) -> dict[int, Any]:
    return dict(zip(numbers, broadcast_to_axes(name, value, len(numbers)), strict=True))


def plan_gaussian_derivatives(
    rank: int, axes: Any, mode: Any, cval: Any, step: str, sigma: Any, truncate: Any, radius: Any
) -> Plan:
    """`step` is "gradient" or "laplacian"."""
    numbers = order_weight_axes(axes, rank)[1]
    if len(set(convert_modes(mode, cval, len(numbers)))) != 1:
        raise UsageError("this filter takes at least one axis, and one mode for all of them")
    mode = broadcast_to_axes("mode", mode, len(numbers))[0]
    # Only under the gradient does scipy let sigma smooth the axes that `axes` leaves out.
    if step == "laplacian" or np.shape(sigma) == (len(numbers),):
        sigmas = _map_to_axes("sigma", sigma, numbers)
        sigma = [sigmas.get(number, 0) for number in range(rank)]
    filtered_axes = _build_gaussian_axes(list(range(rank)), mode, cval, sigma, 0, truncate, radius)
    derivative_axes = [axis for axis in filtered_axes if axis.number in numbers]
    if len(derivative_axes) != len(numbers):
        raise UsageError("a derivative needs a sigma above 0; leave an axis out with axes=")
    smoothed = [axis for axis in filtered_axes if axis.number not in numbers]
    calls = [build_call(_build_gaussian_steps("gaussian"), [axis], rank) for axis in smoothed]
    if step == "laplacian" and len(derivative_axes) == 1:
        step, derivative_axes = "gaussian", [derivative_axes[0]._replace(order=2)]
    last_call = build_call(_build_gaussian_steps(step), derivative_axes, rank)
    return Plan([*calls, last_call], is_linear=step != "gradient", is_split=bool(calls))


def _build_window_axes(
    sizes: dict[int, Any], numbers: list[int], mode: Any, cval: Any, origin: Any
) -> list[Axis]:
    """`numbers` has the order of `mode` and `origin`. Axes of size 1 are omitted."""
    edges = convert_modes(mode, cval, len(numbers))
    origins = broadcast_to_axes("origin", origin, len(numbers))
    axes = [
        Axis(n, e, require_integer("origin", o), require_integer("size", sizes[n]))
        for n, e, o in zip(numbers, edges, origins, strict=True)
    ]
    return [axis for axis in axes if axis.size != 1]


def _build_box_axes(
    rank: int, axes: Any, mode: Any, cval: Any, size: Any, origin: Any
) -> list[Axis]:
    numbers = normalize_axes(axes, rank)
    return _build_window_axes(_map_to_axes("size", size, numbers), numbers, mode, cval, origin)


def _build_window_steps(name: str, prefix: str = "") -> StepBuilder:
    return lambda axes: [(name, prefix + format_list(axes, "size"))]


def plan_uniform(rank: int, *arguments: Any) -> Plan:
    """`arguments` are axes, mode, cval, size and origin."""
    return build_separable_plan(_build_window_steps("box"), _build_box_axes(rank, *arguments), rank)


def _build_correlate_setting(correlates: bool) -> list[Setting]:
    return [("correlate", None)] if correlates else []


def _build_taps_steps(correlates: bool) -> StepBuilder:
    def build_steps(axes: Sequence[Axis]) -> list[Setting]:
        names = ("taps-z", "taps-y", "taps-x")[-len(axes) :]
        steps = [(name, axis.taps) for name, axis in zip(names, axes, strict=True) if axis.taps]
        return [*steps, *_build_correlate_setting(correlates)]

    return build_steps


def plan_taps(
    rank: int, axes: Any, mode: Any, cval: Any, weights: Weights, origin: Any, correlates: bool
) -> Plan:
    if len(weights.shape) != 1:
        raise UsageError(f"weights must have one dimension, not {len(weights.shape)}")
    (number,), (edge,) = normalize_axes(axes, rank), convert_modes([mode], cval, 1)
    axis = Axis(number, edge, require_integer("origin", origin), weights.shape[0], weights)
    return Plan([build_call(_build_taps_steps(correlates), [axis], rank)])


def plan_difference(rank: int, axes: Any, mode: Any, cval: Any, smoothing: tuple[int, ...]) -> Plan:
    """A central difference along the one of `axes`, with the taps `smoothing` along the others."""
    numbers = normalize_axes(axes, rank)
    all_axes = [
        Axis(number, edge, 0, 3, convert_weights([-1, 0, 1] if number in numbers else smoothing))
        for number, edge in enumerate(convert_modes(mode, cval, rank))
    ]
    return _check_derivative(build_separable_plan(_build_taps_steps(True), all_axes, rank))


def _build_weight_setting(name: str, values: Any, axes: Sequence[Axis]) -> Setting:
    return name, convert_weights(values.reshape([axis.size for axis in axes]))


def plan_laplace(rank: int, axes: Any, mode: Any, cval: Any) -> Plan:
    def build_steps(call_axes: Sequence[Axis]) -> list[Setting]:
        offsets = np.ix_(*(np.arange(axis.size) - axis.size // 2 for axis in call_axes))
        distance: Any = sum(map(abs, offsets))
        center = -2 * len(filtered_axes) or 1  # without axes, scipy copies the input
        return [("mask", convert_weights(np.where(distance == 0, center, distance == 1)))]

    filtered_axes = _build_box_axes(rank, axes, mode, cval, 3, 0)
    return Plan([build_call(build_steps, filtered_axes, rank)])


def _build_weight_axes(
    rank: int, axes: Any, mode: Any, cval: Any, weights: Weights, origin: Any
) -> tuple[list[Axis], Any]:
    """The filtered axes, and the weights with their dimensions in the array's order."""
    weight_numbers, numbers = order_weight_axes(axes, rank)
    if len(weights.shape) != len(numbers):
        raise UsageError(
            f"a weight array of {len(weights.shape)} dimensions cannot span {len(numbers)} axes"
        )
    sizes = dict(zip(weight_numbers, weights.shape, strict=True))
    for number, shift in _map_to_axes("origin", origin, numbers).items():
        if abs(require_integer("origin", shift)) > sizes[number] // 2:
            raise UsageError(f"origin {shift} lies outside a window of {sizes[number]} elements")
    values = get_values(weights).transpose(np.argsort(weight_numbers))
    return _build_window_axes(sizes, numbers, mode, cval, origin), values


def plan_mask(
    rank: int, axes: Any, mode: Any, cval: Any, weights: Weights, origin: Any, correlates: bool
) -> Plan:
    def build_steps(call_axes: Sequence[Axis]) -> list[Setting]:
        mask = _build_weight_setting("mask", values, call_axes)
        return [mask, *_build_correlate_setting(correlates)]

    filtered_axes, values = _build_weight_axes(rank, axes, mode, cval, weights, origin)
    if len(filtered_axes) == 1 and filtered_axes[0].size > _MAX_MASK_SIDE:
        axis = filtered_axes[0]._replace(taps=convert_weights(values.ravel()))
        return Plan([build_call(_build_taps_steps(correlates), [axis], rank)])
    return Plan([build_call(build_steps, filtered_axes, rank)])


def _build_selection_axes(
    rank: int,
    axes: Any,
    mode: Any,
    cval: Any,
    size: Any,
    footprint: Weights | None,
    origin: Any,
    is_extremum: bool,
) -> tuple[list[Axis], Any]:
    """The filtered axes, and the footprint's values, or None for a box."""
    if (size is None) == (footprint is None):
        raise UsageError("give either size or footprint")
    if footprint is not None and not get_values(footprint).all():
        return _build_weight_axes(rank, axes, mode, cval, footprint, origin)
    size = size if footprint is None else footprint.shape
    if is_extremum:
        return _build_box_axes(rank, axes, mode, cval, size, origin), None
    size_numbers, numbers = order_weight_axes(axes, rank)
    sizes = _map_to_axes("size", size, size_numbers)
    return _build_window_axes(sizes, numbers, mode, cval, origin), None


def _build_selection_plan(
    rank: int, axes: list[Axis], members: Any, step: str, prefix: str = ""
) -> Plan:
    def build_steps(call_axes: Sequence[Axis]) -> list[Setting]:
        steps = _build_window_steps(step, prefix)(call_axes)
        if members is not None:
            steps.append(_build_weight_setting("footprint", members, call_axes))
        return steps

    if step in ("min", "max") and members is None:
        plan = build_separable_plan(build_steps, axes, rank)
    else:
        plan = Plan([build_call(build_steps, axes, rank)])
    return plan._replace(selects_elements=True, is_linear=False)


def plan_selection(rank: int, *arguments: Any) -> Plan:
    """`arguments` are axes, mode, cval, size, footprint, origin, a statistic and its parameter.

    The statistic is "min", "max", "median", "percentile" or "rank".
    """
    axes, mode, cval, size, footprint, origin, step, parameter = arguments
    filtered_axes, members = _build_selection_axes(
        rank, axes, mode, cval, size, footprint, origin, step in ("min", "max")
    )
    if step == "rank":
        sizes = [axis.size for axis in filtered_axes]
        count = math.prod(sizes) if members is None else int(members.sum())
        if not -count <= parameter < count:
            raise UsageError(f"rank {parameter} is out of range for a window of {count} elements")
        step, parameter = "percentile", 100 * (parameter % count + 0.5) / count
    if step != "percentile":
        return _build_selection_plan(rank, filtered_axes, members, step)
    if not -100 <= require_real("percentile", parameter) <= 100:
        raise UsageError(f"percentile must be from -100 to 100, not {parameter}")
    prefix = format_value(parameter + 100.0 * (parameter < 0)) + ":"
    return _build_selection_plan(rank, filtered_axes, members, step, prefix)


def plan_morphology(rank: int, *arguments: Any) -> Plan:
    """As plan_selection, but the last arguments are "min" and "max" steps and a residual sign."""
    axes, mode, cval, size, footprint, origin, steps, residual_sign = arguments
    window, members = _build_selection_axes(rank, axes, mode, cval, size, footprint, origin, True)
    # A dilation takes the maximum over the reflected window.
    reflected = [axis._replace(origin=-axis.origin - 1 + axis.size % 2) for axis in window]
    windows = {
        "min": (window, members),
        "max": (reflected, None if members is None else np.flip(members)),
    }
    plans = [_build_selection_plan(rank, *windows[step], step) for step in steps]
    calls = [call for plan in plans for call in plan.calls]
    return plans[0]._replace(calls=calls, residual_sign=residual_sign)
