"""Expressions on arrays."""

import functools
import re
import sys
import threading
from typing import Any

import numpy as np

from ._adapters import COMPLEX_PARTS, Array, ArrayAdapter, get_adapter, is_instance
from ._errors import UsageError
from ._labeled import is_labeled, mask_nodata
from ._library import Job, NamedArrayView, c, encode_c_string

_FLOAT32_TYPES = {"bool", "uint8", "int8", "uint16", "int16", "float16", "float32"}


@functools.lru_cache(maxsize=64)
def _get_job(_thread_id: int, expression: str) -> Job:
    """A job serves one thread at a time."""
    return Job([("expr", expression)])


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.number | np.bool_)


def _convert_array(adapter: ArrayAdapter, name: str, value: Any, first: Array) -> Array:
    if get_adapter(value) is not adapter or is_instance(value, "dask.array", "Array"):
        raise TypeError(f"the arrays must all be of NumPy, CuPy or PyTorch; {name} differs")
    array = adapter.convert_input(value)
    if getattr(array, "device", "cpu") != getattr(first, "device", "cpu"):
        raise TypeError(f"the arrays must be on one device, but {name} is on {array.device}")
    if adapter.get_dtype_name(array.dtype) in COMPLEX_PARTS:
        raise TypeError(f"{name} is complex, and expressions take real values")
    return array


def _compute_shape(arrays: dict[str, Array]) -> tuple[int, ...]:
    shapes = {name: tuple(array.shape) for name, array in arrays.items()}
    try:
        return shapes["x"] if "x" in shapes else np.broadcast_shapes(*shapes.values())
    except ValueError:
        raise UsageError(f"these shapes do not broadcast: {shapes}") from None


def _evaluate_in_memory(expression: str, output: Any, values: dict[str, Any]) -> Array:
    first = next((value for value in values.values() if not _is_number(value)), None)
    if first is None:
        raise TypeError("evaluate needs at least one array, as in evaluate('2 * x', x=array)")
    if "x" not in values and re.search(r"\bx\b", expression):
        raise UsageError("the expression uses x, but no array has that name")
    adapter = get_adapter(first)
    arrays = {
        n: _convert_array(adapter, n, v, first) for n, v in values.items() if not _is_number(v)
    }
    types = {adapter.get_dtype_name(array.dtype) for array in arrays.values()}
    result_type = "float32" if types <= _FLOAT32_TYPES else "float64"
    shape = _compute_shape(arrays)
    target = adapter.create_target(output, shape, result_type, first)
    if adapter.get_dtype_name(target.dtype) in {"bool", *COMPLEX_PARTS}:
        raise TypeError("output must have an integer or a real floating-point type")
    if 0 in shape:
        return target
    for name in values.keys() - arrays.keys():  # a number does not widen the arithmetic
        arrays[name] = adapter.allocate_array((1,), result_type, first)
        adapter.assign(arrays[name], float(values[name]))

    # The library takes no array of rank 0.
    arrays = {name: adapter.make_direct(a if a.ndim else a[None]) for name, a in arrays.items()}
    destination = target if shape else target[None]
    has_overlap = any(adapter.may_overlap(array, destination) for array in arrays.values())
    in_place = adapter.is_direct(destination) and not has_overlap
    result = destination if in_place else adapter.allocate_like(destination)
    # Without an x, the expression does not read the source, which only gives the shape.
    source = arrays.pop("x", None)
    if source is None or source.shape != result.shape:
        row = adapter.allocate_array(result.shape[-1:], result_type, first)
        adapter.assign(row, float("nan") if source is None else source)
        source = adapter.broadcast(row, result.shape)
    views = [NamedArrayView(encode_c_string(n), adapter.get_view(a)) for n, a in arrays.items()]
    inputs = (NamedArrayView * len(views))(*views)
    job = _get_job(threading.get_ident(), expression)
    job.check(
        c.halotile_filter_arrays(
            job.handle, adapter.get_view(source), inputs, len(views), adapter.get_view(result)
        )
    )
    if not in_place:
        adapter.assign(destination, result)
    return target


def evaluate(expression: str, /, *, output: Any = None, **arrays: Any) -> Array:
    """Evaluates an expression of `--expr` on NumPy, CuPy or PyTorch arrays, in one pass.

        halotile.evaluate("-log((x - dark) / (white - dark))", x=frames, dark=dark, white=white)

    Each keyword names an array or a number. The result has the shape of `x`, to which the others
    broadcast; without `x` they broadcast to each other. DataArrays broadcast by dimension name, and
    give a DataArray. `output` is a type or an array.
    """
    if not any(map(is_labeled, arrays.values())):
        return _evaluate_in_memory(expression, output, arrays)
    names = sorted(
        arrays, key=lambda name: name != "x"
    )  # the first decides the order of dimensions
    return sys.modules["xarray"].apply_ufunc(
        lambda *data: _evaluate_in_memory(expression, output, dict(zip(names, data, strict=True))),
        *(
            mask_nodata(arrays[name]) if is_labeled(arrays[name]) else arrays[name]
            for name in names
        ),
        keep_attrs=False,
    )
