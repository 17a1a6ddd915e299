"""Benchmark inputs, written by h5py: terrain plus noise, which compresses as real grids do."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

HYPERSLAB_ELEMENTS = 1 << 24
FILL_VALUE = -9999


@dataclass(frozen=True)
class InputSpec:
    shape: tuple[int, ...]
    dtype: str = "float32"
    chunks: tuple[int, ...] | None = None
    codec: str = "none"
    missing_fraction: float = 0
    has_fill: bool = (
        False  # declares a _FillValue, which then marks missing elements instead of NaN
    )

    def __str__(self) -> str:
        words = ["x".join(map(str, self.shape)), self.dtype]
        words += ["chunks " + "x".join(map(str, self.chunks))] if self.chunks else []
        words += [self.codec] if self.codec != "none" else []
        words += ["_FillValue"] if self.has_fill else []
        return " ".join(
            words + ([f"{self.missing_fraction:.0%} missing"] if self.missing_fraction else [])
        )

    def generate_values(self, count: int) -> Any:
        """The first `count` steps along the first axis."""
        shape = (count, *self.shape[1:])
        random = np.random.default_rng(0)
        rows = np.arange(count, dtype="f4").reshape(-1, *[1] * (len(shape) - 1))
        values: Any = random.standard_normal(shape, dtype="f4")
        values += 400 * np.cos(rows / 677) * np.sin(np.arange(shape[-1], dtype="f4") / 911) + 1000
        values = np.round(values * 64) / (1024 if np.dtype(self.dtype).itemsize == 1 else 64)
        if self.missing_fraction:
            missing = random.random(shape, dtype="f4") < self.missing_fraction
            values[missing] = FILL_VALUE if self.has_fill else np.nan
        return values.astype(self.dtype, copy=False)

    def get_filter_options(self) -> dict[str, Any]:
        if self.codec in ("none", "gzip"):
            return {"compression": "gzip", "shuffle": True} if self.codec == "gzip" else {}
        import hdf5plugin

        plugins = {"zstd": hdf5plugin.Zstd, "lz4": hdf5plugin.LZ4, "blosc": hdf5plugin.Blosc}
        plugin = plugins.get(self.codec, hdf5plugin.Bitshuffle)
        return {"shuffle": self.codec in ("zstd", "lz4"), **plugin()}

    def write(self, path: Path) -> None:
        """One encoded hyperslab is repeated: h5py would take minutes to compress a large file."""
        step = self.chunks[0] if self.chunks else 1
        step *= max(1, HYPERSLAB_ELEMENTS // (step * math.prod(self.shape[1:])))
        hyperslab = self.generate_values(min(step, self.shape[0]))
        with h5py.File(path, "w") as file:
            data = file.create_dataset(
                "data", self.shape, self.dtype, chunks=self.chunks, **self.get_filter_options()
            )
            if self.has_fill:
                data.attrs["_FillValue"] = np.array(FILL_VALUE, self.dtype)
            elif self.missing_fraction:
                data.attrs["has_nan"] = 1  # for the peers
            for first in range(0, len(data), step):
                if self.chunks and first > 0:
                    repeat_chunks(data, first, step)
                else:
                    data[first : first + step] = hyperslab[: len(data) - first]


def repeat_chunks(data: Any, first: int, count: int) -> None:
    hyperslab = (slice(first, min(first + count, len(data))), *map(slice, data.shape[1:]))
    for selection in data.iter_chunks(hyperslab):
        top, *corner = (axis.start for axis in selection)
        skipped_filters, stored = data.id.read_direct_chunk((top - first, *corner))
        data.id.write_direct_chunk((top, *corner), stored, skipped_filters)
