"""What differs between NumPy, CuPy and PyTorch arrays. The last two are never imported here."""

import math
import struct
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from ._errors import UsageError
from ._library import TYPES, ArrayView

Array = Any  # of NumPy, CuPy or PyTorch

TYPE_CODES = {name: code for code, name in enumerate(TYPES)} | {"bool": TYPES.index("uint8")}
COMPLEX_PARTS = {"complex64": "float32", "complex128": "float64"}
# dtype.name takes microseconds.
_NAMES = {np.dtype(name): name for name in (*TYPE_CODES, *COMPLEX_PARTS)}

# The library writes an output this large past the caches, if it starts on a cache line.
_STREAMED_BYTES, _CACHE_LINE_BYTES = 8 << 20, 64


def _require_supported(name: str) -> str:
    if name not in TYPE_CODES and name not in COMPLEX_PARTS:
        raise TypeError(f"{name} is not supported; use bool, integers, or float16 to float64")
    return name


def is_array(value: Any) -> bool:
    """False for a type, although NumPy's have a `shape`."""
    return hasattr(value, "shape") and not isinstance(value, type | np.dtype)


def is_instance(value: Any, module: str, class_name: str) -> bool:
    """As isinstance, without importing the module."""
    return isinstance(value, getattr(sys.modules.get(module), class_name, ()))


def _pack_int64(numbers: Sequence[int]) -> bytes:
    return struct.pack(f"{len(numbers)}q", *numbers)


class ArrayAdapter(ABC):
    """One library's arrays."""

    @abstractmethod
    def convert_input(self, array: Array) -> Array:
        """`array` as an input."""

    @abstractmethod
    def allocate_array(
        self, shape: Sequence[int], dtype_name: str, device_array: Array
    ) -> Array: ...

    @abstractmethod
    def get_address(self, array: Array) -> int: ...

    @abstractmethod
    def get_stream(self, array: Array) -> int | None:
        """The current CUDA stream of the array's device; None for host memory."""

    def get_strides(self, array: Array) -> Sequence[int]:
        """In bytes."""
        return tuple(array.strides)

    def get_dtype_name(self, dtype: Any) -> str:
        return _NAMES.get(dtype) or _require_supported(np.dtype(dtype).name)

    def is_dense(self, array: Array) -> bool:
        return bool(array.flags.c_contiguous)

    def permute(self, array: Array, axes: Sequence[int]) -> Array:
        return array.transpose(axes)

    def broadcast(self, array: Array, shape: Sequence[int]) -> Array:
        return np.broadcast_to(array, shape)  # CuPy implements NumPy's function protocol

    def assign(self, target: Array, source: Array) -> None:
        target[...] = source

    def subtract(self, minuend: Array, subtrahend: Array, target: Array) -> None:
        """For bool, the exclusive or. The operands have the target's type, and may overlap it."""
        is_bool = self.get_dtype_name(target.dtype) == "bool"
        self.assign(target, minuend ^ subtrahend if is_bool else minuend - subtrahend)

    def check_output(self, output: Array, source: Array) -> None:
        if get_adapter(output) is not self or output.device != source.device:
            raise TypeError("output must be a type, or an array of the input's kind and device")

    def is_direct(self, array: Array) -> bool:
        """Whether the library can take the array without a copy."""
        strides = self.get_strides(array)
        return bool((strides[-1] == array.itemsize or array.shape[-1] == 1) and min(strides) >= 0)

    def allocate_like(self, array: Array) -> Array:
        return self.allocate_array(array.shape, self.get_dtype_name(array.dtype), array)

    def make_direct(self, array: Array) -> Array:
        """`array`, or a copy of it if the library cannot read it in place."""
        if self.is_direct(array):
            return array
        copy = self.allocate_like(array)
        self.assign(copy, array)
        return copy

    def create_target(
        self, output: Any, shape: Sequence[int], default_type: str, device_array: Array
    ) -> Array:
        """The array for `output`, which is None, a type, or an array of `shape`."""
        if output is None:
            return self.allocate_array(shape, default_type, device_array)
        if not is_array(output):
            return self.allocate_array(shape, self.get_dtype_name(output), device_array)
        self.check_output(output, device_array)
        if tuple(output.shape) != tuple(shape):
            raise UsageError(f"output has shape {tuple(output.shape)}, not {tuple(shape)}")
        return output

    def _get_address_range(self, array: Array) -> tuple[int, int]:
        extent = [
            (n - 1) * step for n, step in zip(array.shape, self.get_strides(array), strict=True)
        ]
        start = self.get_address(array) + sum(step for step in extent if step < 0)
        return start, start + sum(map(abs, extent)) + array.itemsize

    def may_overlap(self, a: Array, b: Array) -> bool:
        (a_start, a_end), (b_start, b_end) = self._get_address_range(a), self._get_address_range(b)
        return a_start < b_end and b_start < a_end

    def get_view(self, array: Array) -> ArrayView:
        code, stream = TYPE_CODES[self.get_dtype_name(array.dtype)], self.get_stream(array)
        shape, strides = _pack_int64(array.shape), _pack_int64(self.get_strides(array))
        on_gpu = stream is not None
        return ArrayView(self.get_address(array), code, array.ndim, shape, strides, on_gpu, stream)


class _NumPy(ArrayAdapter):
    def convert_input(self, array: Array) -> Array:
        if type(array) is np.ndarray:
            return array
        if np.ma.is_masked(array):
            return np.asarray(array.astype(np.promote_types(array.dtype, "f4")).filled(np.nan))
        return np.asarray(array)

    def allocate_array(self, shape: Sequence[int], dtype_name: str, device_array: Array) -> Array:
        dtype = np.dtype(dtype_name)
        size = math.prod(shape) * dtype.itemsize
        if size < _STREAMED_BYTES:
            return np.empty(shape, dtype)
        memory = np.empty(size + _CACHE_LINE_BYTES, np.uint8)
        start = -memory.ctypes.data % _CACHE_LINE_BYTES
        return memory[start : start + size].view(dtype).reshape(shape)

    def get_address(self, array: Array) -> int:
        return int(array.ctypes.data)

    def get_stream(self, array: Array) -> None:
        return None

    def check_output(self, output: Array, source: Array) -> None:
        if not isinstance(output, np.ndarray) or np.ma.isMaskedArray(output):
            raise TypeError("output must be a type, or a NumPy array with no mask")
        if not output.flags.writeable:
            raise UsageError("output is read-only")

    def is_direct(self, array: Array) -> bool:
        return bool(array.dtype.isnative and array.flags.aligned)

    def may_overlap(self, a: Array, b: Array) -> bool:
        return np.may_share_memory(a, b)


class _CuPy(ArrayAdapter):
    def convert_input(self, array: Array) -> Array:
        return array

    def allocate_array(self, shape: Sequence[int], dtype_name: str, device_array: Array) -> Array:
        with device_array.device:
            return sys.modules["cupy"].empty(shape, dtype_name)

    def get_address(self, array: Array) -> int:
        return int(array.data.ptr)

    def get_stream(self, array: Array) -> int:
        with array.device:
            return int(sys.modules["cupy"].cuda.get_current_stream().ptr)

    def assign(self, target: Array, source: Array) -> None:
        with target.device:
            target[...] = source


class _Torch(ArrayAdapter):
    def convert_input(self, array: Array) -> Array:
        if array.requires_grad:
            raise UsageError("halotile computes no gradients; pass tensor.detach()")
        if not (array.is_cuda or array.is_cpu):
            raise TypeError(f"a tensor must be on the CPU or a CUDA device, not on {array.device}")
        return array.resolve_neg().resolve_conj()

    def allocate_array(self, shape: Sequence[int], dtype_name: str, device_array: Array) -> Array:
        return device_array.new_empty(shape, dtype=getattr(sys.modules["torch"], dtype_name))

    def get_address(self, array: Array) -> int:
        return int(array.data_ptr())

    def get_stream(self, array: Array) -> int | None:
        cuda = sys.modules["torch"].cuda
        return int(cuda.current_stream(array.device).cuda_stream) if array.is_cuda else None

    def get_strides(self, array: Array) -> Sequence[int]:
        return [step * array.itemsize for step in array.stride()]

    def get_dtype_name(self, dtype: Any) -> str:
        if isinstance(dtype, sys.modules["torch"].dtype):
            return _require_supported(str(dtype).removeprefix("torch."))
        return super().get_dtype_name(dtype)

    def is_dense(self, array: Array) -> bool:
        return bool(array.is_contiguous())

    def permute(self, array: Array, axes: Sequence[int]) -> Array:
        return array.permute(axes)

    def broadcast(self, array: Array, shape: Sequence[int]) -> Array:
        return array.expand(shape)

    def check_output(self, output: Array, source: Array) -> None:
        super().check_output(output, source)
        if output.requires_grad or output.is_neg() or output.is_conj():
            raise UsageError("output must be a plain tensor that requires no gradient")


_NUMPY = _NumPy()
_OTHERS = (("cupy", "ndarray", _CuPy()), ("torch", "Tensor", _Torch()))


def get_adapter(array: Array) -> ArrayAdapter:
    if isinstance(array, np.ndarray):
        return _NUMPY
    for module, class_name, adapter in _OTHERS:
        if is_instance(array, module, class_name):
            return adapter
    if hasattr(array, "__cuda_array_interface__"):
        raise TypeError(f"pass a GPU array of {type(array).__module__} through cupy.asarray")
    return _NUMPY
