"""halotile.h, declared for ctypes. Every call releases the GIL."""

import ctypes
import itertools
import json
import os
import weakref
from collections.abc import Iterable
from ctypes import POINTER, c_char_p, c_int, c_int64, c_void_p
from typing import Any, NamedTuple

from ._errors import UsageError, create_error

# In the order of enum halotile_type.
TYPES = (
    *("uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64"),
    *("float16", "float32", "float64"),
)


class ArrayView(ctypes.Structure):
    """struct halotile_array. Shape and strides are packed bytes, which are the quickest to make."""

    _fields_ = (
        ("data", c_void_p),
        ("type", c_int),
        ("rank", c_int),
        ("shape", c_char_p),
        ("strides", c_char_p),
        ("on_gpu", c_int),
        ("stream", c_void_p),
    )


class NamedArrayView(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("array", ArrayView))


class _Option(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("value", c_char_p),
        ("commands", c_char_p),
        ("help", c_char_p),
        ("is_step", c_int),
    )


ProgressFunction = ctypes.CFUNCTYPE(None, c_void_p, c_int64, c_int64)

_PROTOTYPES: dict[str, tuple[Any, ...]] = {  # the result, then the arguments
    "version": (c_char_p,),
    "new": (c_void_p,),
    "free": (None, c_void_p),
    "set_once": (c_int, c_void_p, c_char_p, c_char_p),
    "set_weights": (c_int, c_void_p, c_char_p, c_char_p, c_int64, c_int64),
    "set_weights_3d": (c_int, c_void_p, c_char_p, c_char_p, c_int64, c_int64, c_int64),
    "message": (c_char_p, c_void_p),
    "report": (c_char_p, c_void_p),
    "on_progress": (None, c_void_p, ProgressFunction, c_void_p),
    "cancel": (None, c_void_p),
    "filter_file": (c_int, c_void_p, c_char_p, c_char_p),
    "convert": (c_int, c_void_p, c_char_p, c_char_p),
    "sum": (c_int, c_void_p, POINTER(c_char_p), c_int, c_char_p),
    "generate": (c_int, c_void_p, c_char_p, c_char_p),
    "preview": (c_int, c_void_p, c_char_p, c_char_p),
    "verify": (c_int, c_void_p, c_char_p),
    "join": (c_int, c_void_p, c_char_p),
    "info": (c_int, c_void_p, c_char_p),
    "bench": (c_int, c_void_p, c_char_p),
    "result_type": (c_int, c_void_p, c_int),
    "filter_array": (c_int, c_void_p, POINTER(ArrayView), POINTER(ArrayView)),
    "filter_arrays": (
        c_int,
        c_void_p,
        POINTER(ArrayView),
        POINTER(NamedArrayView),
        c_int,
        POINTER(ArrayView),
    ),
    "option": (POINTER(_Option), c_int),
}


def _load_library() -> ctypes.CDLL:
    # Symbols stay local, so the libhdf5 that this links never meets h5py's or netCDF4's.
    path = os.path.join(os.path.dirname(__file__), "libhalotile.so.0")  # pathlib imports slowly
    library = ctypes.CDLL(path, ctypes.RTLD_LOCAL)
    for name, (result, *arguments) in _PROTOTYPES.items():
        function = getattr(library, f"halotile_{name}")
        function.restype, function.argtypes = result, arguments
    return library


c = _load_library()


def get_version() -> str:
    return str(c.halotile_version().decode())


def list_switches() -> set[str]:
    """The options that take no value."""
    options = itertools.takewhile(bool, map(c.halotile_option, itertools.count()))
    return {option[0].name.decode() for option in options if option[0].value is None}


def encode_c_string(text: str | os.PathLike[str]) -> bytes:
    encoded = os.fsencode(text)
    if b"\0" in encoded:
        raise UsageError(f"{text!r} holds a NUL character")
    return encoded


class Weights(NamedTuple):
    """Row-major float64 values, in a form that can be hashed."""

    shape: tuple[int, ...]
    values: bytes


Setting = tuple[str, str | Weights | None]


class Job:
    """A halotile_job with its steps and options. It belongs to one thread at a time."""

    def __init__(self, settings: Iterable[Setting]) -> None:
        self.handle = c.halotile_new()
        if not self.handle:
            raise MemoryError
        # At exit a daemon thread may still be running the job.
        weakref.finalize(self, c.halotile_free, self.handle).atexit = False
        for name, value in settings:
            self.check(self._set(encode_c_string(name), value))

    def _set(self, name: bytes, value: str | Weights | None) -> int:
        if isinstance(value, Weights):
            if len(value.shape) == 3:
                return int(c.halotile_set_weights_3d(self.handle, name, value.values, *value.shape))
            rows, cols = (1, 1, *value.shape)[-2:]
            return int(c.halotile_set_weights(self.handle, name, value.values, rows, cols))
        return int(
            c.halotile_set_once(
                self.handle, name, None if value is None else encode_c_string(value)
            )
        )

    def check(self, status: int) -> None:
        if status:
            raise create_error(status, os.fsdecode(c.halotile_message(self.handle)))

    def get_report(self) -> dict[str, Any]:
        return dict(json.loads(c.halotile_report(self.handle)))
