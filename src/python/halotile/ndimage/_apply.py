"""Running a plan's library calls on an array in memory."""

import functools
import threading
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

from .._adapters import COMPLEX_PARTS, TYPE_CODES, Array, ArrayAdapter, get_adapter, is_array
from .._errors import UsageError
from .._library import TYPES, Job, c
from ._arguments import ComplexWeights, NamedAxes, freeze_value
from ._calls import Axis, Plan


class Filter(NamedTuple):
    """A function of halotile.ndimage with every argument but the input and the output."""

    planner: Callable[..., Plan]
    missing: str
    axes: Any
    mode: Any
    cval: Any
    parameters: tuple[Any, ...]  # any weights come first

    def has_complex_weights(self) -> bool:
        return bool(self.parameters) and type(self.parameters[0]) is ComplexWeights

    def select_parts(self, input_part: str, weight_part: str) -> "Filter":
        """The real filter for the "real" or "imag" part of the input and of the weights."""
        parameters = self.parameters
        if self.has_complex_weights():
            parameters = (getattr(parameters[0], weight_part), *parameters[1:])
        return self._replace(cval=getattr(complex(self.cval), input_part), parameters=parameters)

    def create_plan(self, rank: int) -> Plan:
        return self.planner(rank, self.axes, self.mode, self.cval, *self.parameters)


class _Call(NamedTuple):
    job: Job
    order: tuple[int, ...] | None  # None where the axes are already in order
    only_y: bool  # the x axis is not filtered


class _Prepared(NamedTuple):
    calls: list[_Call]
    result_type: str
    residual_sign: int


def _prepare(rank: int, input_type: str, _has_named_axes: bool, filter_: Filter) -> _Prepared:
    plan = filter_.create_plan(rank)
    plan.check_input(input_type, filter_.missing)
    calls = []
    for call in plan.calls:
        job = Job([*call.get_settings(), ("missing", filter_.missing)])
        order, x = call.get_axis_order(rank), call.axes[-1]
        is_in_order = order == tuple(sorted(order))
        calls.append(_Call(job, None if is_in_order else order, x == Axis(x.number)))
    result_code = c.halotile_result_type(calls[0].job.handle, TYPE_CODES[input_type])
    result_type = input_type if plan.selects_elements else TYPES[result_code]
    return _Prepared(calls, result_type, plan.residual_sign)


class _Cache(threading.local):
    """Setting up a job takes longer than filtering a small array, and a job serves one thread."""

    def __init__(self) -> None:
        self.prepare = functools.lru_cache(maxsize=32)(_prepare)


_cache = _Cache()


def _get_prepared(filter_: Filter, rank: int, input_type: str) -> _Prepared:
    try:
        hash(filter_)
    except TypeError:
        filter_ = Filter(*map(freeze_value, filter_))
    return _cache.prepare(rank, input_type, type(filter_.axes) is NamedAxes, filter_)


def _view_as_frames(
    adapter: ArrayAdapter, call: _Call, source: Array, target: Array
) -> tuple[Array, Array]:
    """Views of both arrays whose last axes are the call's."""
    if call.order is None:
        while source.ndim < 2:
            source, target = source[None], target[None]
        return source, target
    if call.only_y and adapter.is_dense(source) and adapter.is_dense(target):
        shape = (*source.shape[: call.order[-2] + 1], -1)  # long rows are the fastest
        return source.reshape(shape), target.reshape(shape)
    return adapter.permute(source, call.order), adapter.permute(target, call.order)


def _run_call(adapter: ArrayAdapter, call: _Call, source: Array, target: Array) -> None:
    """Arrays that the library cannot take in place are copied."""
    source, target = _view_as_frames(adapter, call, source, target)
    source = adapter.make_direct(source)
    in_place = adapter.is_direct(target) and not adapter.may_overlap(source, target)
    result = target if in_place else adapter.allocate_like(target)
    call.job.check(
        c.halotile_filter_array(call.job.handle, adapter.get_view(source), adapter.get_view(result))
    )
    if not in_place:
        adapter.assign(target, result)


def _run_calls(adapter: ArrayAdapter, prepared: _Prepared, source: Array, target: Array) -> None:
    for call in prepared.calls[:-1]:
        # A float64 output asks for float64 arithmetic throughout.
        is_wide = adapter.get_dtype_name(target.dtype) == "float64"
        intermediate = adapter.allocate_array(
            source.shape, "float64" if is_wide else prepared.result_type, source
        )
        _run_call(adapter, call, source, intermediate)
        source = intermediate
    _run_call(adapter, prepared.calls[-1], source, target)


def _run_residual(adapter: ArrayAdapter, prepared: _Prepared, source: Array, target: Array) -> None:
    """Subtracts in the target's type, as scipy does."""
    filtered, unfiltered = adapter.allocate_like(target), source
    _run_calls(adapter, prepared, source, filtered)
    if source.dtype != target.dtype:
        unfiltered = adapter.allocate_like(target)
        adapter.assign(unfiltered, source)
    minuend, subtrahend = (unfiltered, filtered)[:: prepared.residual_sign]
    adapter.subtract(minuend, subtrahend, target)


def _filter_real(filter_: Filter, adapter: ArrayAdapter, source: Array, output: Any) -> Array:
    prepared = _get_prepared(filter_, source.ndim, adapter.get_dtype_name(source.dtype))
    target = adapter.create_target(output, source.shape, prepared.result_type, source)
    if output is not None:
        target_type = adapter.get_dtype_name(target.dtype)
        if target_type == "bool" and prepared.result_type != "bool":
            raise TypeError("output can be bool only for a filter that selects elements of bool")
        if target_type in COMPLEX_PARTS:
            adapter.assign(target, _filter_real(filter_, adapter, source, target.real.dtype))
            return target
    if 0 not in source.shape:
        (_run_residual if prepared.residual_sign else _run_calls)(adapter, prepared, source, target)
    return target


def _create_complex_target(adapter: ArrayAdapter, source: Array, output: Any, part: str) -> Array:
    """`part` is the default type of the real and imaginary parts."""
    if output is not None and not is_array(output):
        part = adapter.get_dtype_name(output)
        if part not in COMPLEX_PARTS:
            warnings.warn("promoting specified output dtype to complex", stacklevel=6)
        part, output = COMPLEX_PARTS.get(part, part), None
    default_type = "complex128" if part == "float64" else "complex64"
    target = adapter.create_target(output, source.shape, default_type, source)
    if adapter.get_dtype_name(target.dtype) not in COMPLEX_PARTS:
        raise UsageError("complex input or weights need a complex output array")
    return target


def _filter_complex(filter_: Filter, adapter: ArrayAdapter, source: Array, output: Any) -> Array:
    """A linear filter takes each part of the input with each part of the weights."""
    input_type, real_filter = (
        adapter.get_dtype_name(source.dtype),
        filter_.select_parts("real", "real"),
    )
    is_complex = input_type in COMPLEX_PARTS
    if not real_filter.create_plan(source.ndim).is_linear:
        raise TypeError(f"{input_type} is supported only by linear filters")
    if not is_complex and complex(filter_.cval).imag:
        raise UsageError("a complex cval needs complex input")
    prepared = _get_prepared(real_filter, source.ndim, COMPLEX_PARTS.get(input_type, input_type))
    target = _create_complex_target(adapter, source, output, prepared.result_type)

    def filter_parts(input_part: str, weight_part: str) -> Array:
        part = getattr(source, input_part) if is_complex else source
        part_filter = filter_.select_parts(input_part, weight_part)
        return _filter_real(part_filter, adapter, part, target.real.dtype)

    real = filter_parts("real", "real")
    imag = filter_parts("imag", "real") if is_complex else filter_parts("real", "imag")
    if is_complex and filter_.has_complex_weights():
        real -= filter_parts("imag", "imag")
        imag += filter_parts("real", "imag")
    adapter.assign(target.real, real)
    adapter.assign(target.imag, imag)
    return target


def filter_in_memory(filter_: Filter, array: Array, output: Any) -> Array:
    adapter = get_adapter(array)
    source = adapter.convert_input(array)
    if adapter.get_dtype_name(source.dtype) in COMPLEX_PARTS or filter_.has_complex_weights():
        return _filter_complex(filter_, adapter, source, output)
    return _filter_real(filter_, adapter, source, output)
