"""Python values as the names and text that the library takes."""

import numbers
import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ._errors import UsageError
from ._library import Setting, Weights, list_switches

Steps = str | Mapping[str, Any] | Iterable[str | tuple[str, Any]]

_SEPARATORS = {"shape": "x", "chunks": "x", "shard": "/"} | dict.fromkeys(
    ("compress", "percentile", "despike", "reduce"), ":"
)
_WEIGHT_SETTINGS = {"taps", "taps-z", "taps-y", "taps-x", "mask", "max-mask", "footprint"}


def format_value(value: Any, separator: str = ",") -> str:
    if isinstance(value, str | bytes | os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, numbers.Integral):
        return str(int(value))
    if isinstance(value, numbers.Real):
        return repr(float(value))
    if isinstance(value, complex):
        return format_value((value.real, value.imag))
    if isinstance(value, slice) and value.step in (None, 1):
        return ":".join(
            "" if end is None else format_value(end) for end in (value.start, value.stop)
        )
    if isinstance(value, Mapping):
        return ",".join(f"{key}={format_value(item)}" for key, item in value.items())
    if isinstance(value, Iterable):
        return separator.join(map(format_value, value))
    raise TypeError(f"expected text, a number or a sequence of them, not {value!r}")


def convert_weights(values: Any) -> Weights:
    import numpy as np  # here, so that file commands start without it

    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"weights must be real numbers, not {array.dtype}")
    return Weights(array.shape, array.astype(np.float64).tobytes())


def _get_dtype_name(dtype: Any) -> str:
    import numpy as np

    return str(np.dtype(dtype).name)


def _unwrap_scalar(value: Any) -> Any:
    """A NumPy scalar as Python's own."""
    return value.item() if getattr(value, "size", None) == 1 and not value.shape else value


def _convert_setting(name: str, value: Any) -> Setting:
    name, value = name.removeprefix("--").replace("_", "-"), _unwrap_scalar(value)
    if value is True:
        return name, None
    if isinstance(value, str | os.PathLike):
        return name, format_value(value)
    if name == "dtype":
        return name, _get_dtype_name(value)
    if name in _WEIGHT_SETTINGS:
        matrix = convert_weights(value)
        if len(matrix.shape) > 3:
            raise UsageError(f"{name} has {len(matrix.shape)} dimensions; give one to three")
        return name, matrix
    return name, format_value(value, _SEPARATORS.get(name, ","))


def convert_options(options: Mapping[str, Any]) -> Iterator[Setting]:
    """None keeps an option's default, and so does False for a switch."""
    for name, value in zip(options, map(_unwrap_scalar, options.values()), strict=True):
        if value is False and name.replace("_", "-") not in list_switches():
            raise UsageError(f"{name} is not a switch; give it a value, or None for its default")
        if name == "input" and isinstance(value, Mapping):
            yield from (_convert_setting(name, {key: path}) for key, path in value.items())
        elif name in ("input", "input_path") and isinstance(value, list | tuple):
            yield from (_convert_setting(name, path) for path in value)  # a path may hold commas
        elif value is not None and value is not False:
            yield _convert_setting(name, value)


def _parse_step_word(word: str, following: Iterator[Any]) -> Setting:
    if not word.startswith("--"):
        raise UsageError(f"expected a step such as '--gaussian 2' or ('gaussian', 2), not {word!r}")
    name, *value = re.split("[= ]", word[2:], maxsplit=1)
    if value:
        return name, value[0]
    return _convert_setting(name, True if name in list_switches() else next(following, True))


def convert_steps(steps: Steps) -> Iterator[Setting]:
    if isinstance(steps, str):
        steps = shlex.split(steps)
    items = iter(steps.items() if isinstance(steps, Mapping) else steps)
    for item in items:
        match item:
            case str(word):
                yield _parse_step_word(word, items)
            case (str(name), value):
                yield _convert_setting(name, value)
            case _:
                raise TypeError(f"a step is a pair such as ('gaussian', 2), not {item!r}")
