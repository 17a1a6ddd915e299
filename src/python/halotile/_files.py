"""The commands on files.

A dataset is named "FILE" or "FILE:/path/to/dataset". Keyword options are the command's, with
underscores for hyphens: `edge="wrap"`, `no_sync=True`, `chunks=(256, 256)`,
`input={"dark": "dark.h5"}`, `region=numpy.s_[:100, 50:]`. `progress` is True for a bar, or a
function of the finished and total element counts, which the calling thread runs. Each function
returns the report that `--report` writes.
"""

import os
from collections.abc import Callable, Iterable, Sequence
from ctypes import c_char_p
from typing import Any

from . import _progress
from ._library import Job, Setting, c, encode_c_string
from ._progress import Progress
from ._settings import Steps, convert_options, convert_steps

Name = str | os.PathLike[str]
Report = dict[str, Any]


def _run(
    command: Callable[..., int],
    arguments: Sequence[object],
    progress: Progress,
    options: dict[str, Any],
    steps: Iterable[Setting] = (),
) -> Report:
    job = Job([*steps, *convert_options(options)])
    _progress.run(job, lambda: command(job.handle, *arguments), progress)
    return job.get_report()


def filter_file(
    source: Name, target: Name, steps: Steps, *, progress: Progress = None, **options: Any
) -> Report:
    """Filters `source` into a new file, in one pass.

    `steps` are written as for the command, `"--median 3 --gaussian 2"`, or as pairs,
    `[("median", 3), ("mask", weights)]`, or as a dict. Ctrl-C stops the run, and the same call
    then resumes it.
    """
    names = encode_c_string(source), encode_c_string(target)
    return _run(c.halotile_filter_file, names, progress, options, convert_steps(steps))


def convert(source: Name, target: Name, *, progress: Progress = None, **options: Any) -> Report:
    """Changes the format, the chunks or the codec, and keeps the stored values."""
    return _run(
        c.halotile_convert, (encode_c_string(source), encode_c_string(target)), progress, options
    )


def sum_files(
    sources: Iterable[Name], target: Name, *, progress: Progress = None, **options: Any
) -> Report:
    """Adds datasets of one shape, each times its entry in the `weights` option."""
    if isinstance(sources, str | bytes):
        raise TypeError("sources must be a list of names, not one name")
    names = [encode_c_string(source) for source in sources]
    arguments = (c_char_p * len(names))(*names), len(names), encode_c_string(target)
    return _run(c.halotile_sum, arguments, progress, options)


def generate(
    pattern: str,
    target: Name,
    shape: str | Sequence[int],
    *,
    progress: Progress = None,
    **options: Any,
) -> Report:
    """Writes the "random" or the "julia" pattern."""
    arguments = encode_c_string(pattern), encode_c_string(target)
    return _run(c.halotile_generate, arguments, progress, {"shape": shape, **options})


def preview(source: Name, picture: Name, *, progress: Progress = None, **options: Any) -> Report:
    """Draws a dataset as a PNG or BMP image."""
    return _run(
        c.halotile_preview, (encode_c_string(source), encode_c_string(picture)), progress, options
    )


def verify(target: Name, *, progress: Progress = None, **options: Any) -> Report:
    """Checks a finished output again, from the recipe stored in it."""
    return _run(c.halotile_verify, (encode_c_string(target),), progress, options)


def join(target: Name, *, progress: Progress = None, **options: Any) -> Report:
    """Makes one file of the shards of `target`."""
    return _run(c.halotile_join, (encode_c_string(target),), progress, options)


def info(file: Name | None = None, **options: Any) -> Report:
    """The datasets of `file` or, with no file, the devices, limits and codecs."""
    return _run(c.halotile_info, (None if file is None else encode_c_string(file),), None, options)


def bench(study: str | None = None, **options: Any) -> Report:
    """Runs one kernel study, or all of them."""
    return _run(
        c.halotile_bench, (None if study is None else encode_c_string(study),), None, options
    )
