"""scipy.ndimage's conventions for arguments."""

import numbers
import operator
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from .._errors import UsageError
from .._library import Weights
from .._settings import convert_weights, format_value

Floats = float | Sequence[float]
Integers = int | Sequence[int]
Axes = int | str | Sequence[int | str] | None
Modes = str | Sequence[str]
Radii = int | Sequence[int | None] | None
Missing = Literal["spread", "skip", "fill"]

_EDGES = {
    "reflect": "reflect",
    "grid-mirror": "reflect",
    "mirror": "mirror",
    "nearest": "nearest",
    "wrap": "wrap",
    "grid-wrap": "wrap",
    "constant": "constant",
    "grid-constant": "constant",
}


def freeze_value(value: Any) -> Any:
    """`value` with tuples for its lists and arrays, so that it can be hashed."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if type(value) in (list, tuple):
        return tuple(map(freeze_value, value))
    return value


class ComplexWeights(NamedTuple):
    real: Weights
    imag: Weights


def _download(values: Any) -> Any:
    """Weights travel with each launch, so those on a GPU come to the host."""
    return np.asarray(values.tolist() if hasattr(values, "__cuda_array_interface__") else values)


def convert_linear_weights(values: Any, conjugates: bool) -> Weights | ComplexWeights:
    array = _download(values)
    if array.dtype.kind != "c":
        return convert_weights(array)
    imag = 0 - array.imag if conjugates else array.imag
    return ComplexWeights(convert_weights(array.real), convert_weights(imag))


def convert_footprint(values: Any, structure: Any = None) -> Weights | None:
    """A `structure` of zeros stands for a full footprint of its shape."""
    if structure is not None:
        heights = _download(structure)
        if heights.any():
            raise UsageError("structure must be all zeros: only flat morphology is supported")
        values = np.ones(heights.shape) if values is None else values
    if values is None:
        return None
    return convert_weights(get_values(convert_weights(_download(values))) != 0)


def get_values(weights: Weights) -> Any:
    return np.frombuffer(weights.values).reshape(weights.shape)


def require_real(name: str, value: Any) -> float:
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a real number, not {value!r}")
    return float(value)


def require_integer(name: str, value: Any) -> int:
    if not require_real(name, value).is_integer():
        raise UsageError(f"{name} must be a whole number, not {value!r}")
    return int(value)


def broadcast_to_axes(name: str, value: Any, count: int) -> list[Any]:
    """One value for every axis, from a sequence or from one value for all."""
    if isinstance(value, str) or not isinstance(value, Iterable):
        return [value] * count
    values = list(value)
    if len(values) != count:
        raise UsageError(f"{name} has {len(values)} values for {count} axes")
    return values


def _normalize_axis(axis: Any, rank: int) -> int:
    if isinstance(axis, str):
        raise TypeError("only a DataArray has dimension names; give axes by index")
    index = operator.index(axis)
    if not -rank <= index < rank:
        raise UsageError(f"axis {index} is out of range for an array of {rank} dimensions")
    return index % rank


def normalize_axes(axes: Any, rank: int) -> list[int]:
    if axes is None:
        return list(range(rank))
    indices = [
        _normalize_axis(axis, rank) for axis in (axes if isinstance(axes, Iterable) else [axes])
    ]
    if len(set(indices)) != len(indices):
        raise UsageError("axes must be unique")
    return indices


class NamedAxes(tuple[int, ...]):
    """The indices of dimensions that were named. Every per-axis argument follows their order."""


def order_weight_axes(axes: Any, rank: int) -> tuple[list[int], list[int]]:
    """The axes for the dimensions of weights, and those for the values of other arguments.

    Whatever the order of `axes`, scipy takes weights in the array's order, and the other arguments
    too if `axes` has every axis.
    """
    given = normalize_axes(axes, rank)
    if isinstance(axes, NamedAxes):
        return given, given
    return sorted(given), sorted(given) if len(given) == rank else given


def _convert_mode(mode: Any, cval: Any) -> str:
    if not isinstance(mode, str) or mode not in _EDGES:
        raise UsageError(f"mode {mode!r} is not one of {', '.join(_EDGES)}")
    if _EDGES[mode] != "constant":
        return _EDGES[mode]
    return "zero" if require_real("cval", cval) == 0 else f"constant={format_value(cval)}"


def convert_modes(mode: Any, cval: Any, count: int) -> list[str]:
    return [_convert_mode(one, cval) for one in broadcast_to_axes("mode", mode, count)]
