"""The filters of scipy.ndimage, for NumPy, CuPy, PyTorch, dask and xarray arrays.

Arguments are scipy's, and the result is the same kind of array as the input. GPU arrays are
filtered on their device, on the current stream. A dask array stays lazy. A DataArray keeps its
labels, and `axes` and `axis` may name its dimensions. Unlike in scipy, integer input gives
floating-point output, except from the rank filters and morphology.

Every function also takes `missing`, which says what a NaN does: "spread" to each window that holds
it, or be left out of those windows, staying NaN ("skip") or taking the result ("fill").
"""

from ._linear import (
    convolve,
    convolve1d,
    correlate,
    correlate1d,
    gaussian_filter,
    gaussian_filter1d,
    gaussian_gradient_magnitude,
    gaussian_laplace,
    laplace,
    prewitt,
    sobel,
    uniform_filter,
    uniform_filter1d,
)
from ._morphology import (
    black_tophat,
    grey_closing,
    grey_dilation,
    grey_erosion,
    grey_opening,
    white_tophat,
)
from ._rank import (
    maximum_filter,
    maximum_filter1d,
    median_filter,
    minimum_filter,
    minimum_filter1d,
    percentile_filter,
    rank_filter,
)

__all__ = [
    "black_tophat",
    "convolve",
    "convolve1d",
    "correlate",
    "correlate1d",
    "gaussian_filter",
    "gaussian_filter1d",
    "gaussian_gradient_magnitude",
    "gaussian_laplace",
    "grey_closing",
    "grey_dilation",
    "grey_erosion",
    "grey_opening",
    "laplace",
    "maximum_filter",
    "maximum_filter1d",
    "median_filter",
    "minimum_filter",
    "minimum_filter1d",
    "percentile_filter",
    "prewitt",
    "rank_filter",
    "sobel",
    "uniform_filter",
    "uniform_filter1d",
    "white_tophat",
]
