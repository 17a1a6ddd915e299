"""Filters of dask arrays: each block is extended by the filter's halo, and filtered by itself."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._adapters import Array, is_array
from ._apply import Filter, filter_in_memory
from ._calls import Plan

# A box mean sums groups of this many elements, counted from the first of the array that it gets.
_BOX_GROUP_LENGTH = 16


def _round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def _merge_chunks(chunks: Sequence[int], depth: int, alignment: int) -> tuple[int, ...]:
    """Chunks near the given ones, of at least `depth`, that start at multiples of `alignment`."""
    length, starts = sum(chunks), [0]
    for boundary in itertools.accumulate(chunks):
        start = _round_up(boundary, alignment)
        if starts[-1] + depth <= start <= length - depth:
            starts.append(start)
    return tuple(end - start for start, end in itertools.pairwise([*starts, length]))


def _plan_axis(plan: Plan, number: int, chunks: Sequence[int]) -> tuple[Sequence[int], int, str]:
    """The chunks, the depth and the boundary of one axis, for map_overlap."""
    axes = [axis for call in plan.calls for axis in call.axes if axis.number == number]
    halo = sum(axis.get_halo() for axis in axes)
    if halo == 0:
        return chunks, 0, "none"
    alignment = _BOX_GROUP_LENGTH if plan.calls[0].steps[0][0] == "box" else 1
    depth = _round_up(halo, alignment)
    merged = _merge_chunks(chunks, depth, alignment)
    if len(merged) == 1:
        return merged, 0, "none"
    return merged, depth, "periodic" if any(axis.edge == "wrap" for axis in axes) else "none"


def filter_lazily(filter_: Filter, array: Any, output: Any) -> Array:
    if is_array(output):
        raise TypeError("for a dask array, output must be a type")
    # An empty block checks the arguments, and gives the result's type and kind of array.
    meta = filter_in_memory(filter_, array._meta, output)
    if np.isnan(array.size):
        raise ValueError("the array has unknown chunk sizes; call compute_chunk_sizes() first")
    function = functools.partial(filter_in_memory, filter_, output=meta.dtype)
    if array.ndim == 0 or array.size == 0:
        return array.map_blocks(function, meta=meta)
    plan = filter_.select_parts("real", "real").create_plan(array.ndim)
    axes = [_plan_axis(plan, number, chunks) for number, chunks in enumerate(array.chunks)]
    chunks, depths, boundaries = zip(*axes, strict=True)
    blocks = array.rechunk(chunks)
    return blocks.map_overlap(function, depths, boundaries, meta=meta).rechunk(array.chunks)
