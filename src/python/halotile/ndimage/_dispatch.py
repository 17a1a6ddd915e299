"""Running a filter on any kind of array."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from .._adapters import Array, is_instance
from .._errors import UsageError
from .._labeled import attach_labels, is_labeled, mask_nodata
from ._apply import Filter, filter_in_memory
from ._arguments import NamedAxes
from ._calls import Plan
from ._lazy import filter_lazily


def _resolve_names(axes: Any, dimensions: tuple[Any, ...]) -> Any:
    given = list(axes) if isinstance(axes, Iterable) and not isinstance(axes, str) else [axes]
    names = [axis for axis in given if isinstance(axis, str)]
    for name in names:
        if name not in dimensions:
            raise UsageError(f"there is no dimension {name!r}; the array has {dimensions}")
    indices = (dimensions.index(axis) if isinstance(axis, str) else axis for axis in given)
    return NamedAxes(indices) if names else axes


def _filter_labeled(filter_: Filter, array: Any, output: Any) -> Array:
    filter_ = filter_._replace(axes=_resolve_names(filter_.axes, array.dims))
    if not is_labeled(output):
        return attach_labels(array, _filter_unlabeled(filter_, mask_nodata(array).data, output))
    if output.dims != array.dims:
        raise UsageError(f"output has the dimensions {output.dims}, not {array.dims}")
    output.data = _filter_unlabeled(filter_, mask_nodata(array).data, output.data)
    return output


def _filter_unlabeled(filter_: Filter, array: Array, output: Any) -> Array:
    if is_instance(array, "dask.array", "Array"):
        return filter_lazily(filter_, array, output)
    return filter_in_memory(filter_, array, output)


def apply_filter(
    planner: Callable[..., Plan],
    array: Array,
    output: Any,
    missing: str,
    axes: Any,
    mode: Any,
    cval: Any,
    *parameters: Any,
) -> Array:
    """Filters `array` as `planner(array.ndim, axes, mode, cval, *parameters)` says."""
    filter_ = Filter(planner, missing, axes, mode, cval, parameters)
    if type(array) is np.ndarray:
        return filter_in_memory(filter_, array, output)
    return (_filter_labeled if is_labeled(array) else _filter_unlabeled)(filter_, array, output)
