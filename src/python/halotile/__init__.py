"""Filters for arrays too large for memory, with the same bits on any hardware.

    halotile.filter_file("big.h5", "smooth.h5", "--gaussian 2")

The functions here work on files, except `evaluate`. That and `halotile.ndimage` work on arrays.
"""

import importlib
from typing import TYPE_CHECKING, Any

from ._errors import Error, UsageError, VerificationError
from ._files import bench, convert, filter_file, generate, info, join, preview, sum_files, verify
from ._library import get_version as _get_version

if TYPE_CHECKING:
    from . import ndimage
    from ._evaluate import evaluate

__version__ = _get_version()
__all__ = [
    "Error",
    "UsageError",
    "VerificationError",
    "bench",
    "convert",
    "evaluate",
    "filter_file",
    "generate",
    "info",
    "join",
    "ndimage",
    "preview",
    "sum_files",
    "verify",
]


def __getattr__(name: str) -> Any:
    """Imports the array functions on first use, so that file commands start without NumPy."""
    if name == "ndimage":
        return importlib.import_module(".ndimage", __name__)
    if name == "evaluate":
        return importlib.import_module("._evaluate", __name__).evaluate
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
