"""Two independent definitions of the steps: by padding and direct sums in numpy, and by scipy."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

NUMPY_PADS = {"reflect": "symmetric", "mirror": "reflect", "nearest": "edge", "wrap": "wrap"}
ACCURACY = {"float32": 1e-5, "float64": 1e-12}
RANK_STEPS = ("min", "max", "median")
NEGATIVE_WEIGHT_LIMIT = 0.01


@dataclass
class Rules:
    """The options that apply to every step."""

    edges: tuple = ("reflect", "reflect")
    missing: str = "skip"
    correlate: bool = False
    truncate: float = 4
    spacing: tuple = (1, 1)

    def build_arguments(self, steps):
        """The command refuses an option that none of `steps` uses."""
        names = {name for name, _ in steps}
        arguments = ["--edge", ",".join(self.edges), "--missing", self.missing]
        if names & {"gaussian", "gradient", "laplacian", "highpass", "sharpen"}:
            arguments += ["--truncate", self.truncate]
        if names & {"sobel", "gradient", "laplacian"}:
            arguments += ["--spacing", join_numbers(self.spacing)]
        if names & {"taps", "mask"} and self.correlate:
            arguments += ["--correlate"]
        return arguments


def join_numbers(numbers):
    return ",".join(map(str, numbers))


def build_step_arguments(steps):
    """Steps are (name, value), with a pair for y and x wherever the command takes one."""
    arguments = []
    for index, (name, value) in enumerate(steps):
        if name in ("mask", "max-mask"):
            np.savetxt(f"mask{index}.txt", value)
            arguments += [f"--{name}", f"mask{index}.txt"]
        elif name == "taps":
            arguments += ["--taps-y", join_numbers(value[0]), "--taps-x", join_numbers(value[1])]
        else:
            arguments += [f"--{name}", value if name == "sobel" else join_numbers(value)]
    return arguments


def compute_gaussian_taps(sigma, rules, order=0, spacing=1):
    if sigma == 0:
        return np.array([[1.0], [-0.5, 0, 0.5], [1, -2, 1]][order]) / spacing**order
    radius = max(int(rules.truncate * sigma + 0.5), min(order, 1))
    x = np.arange(-radius, radius + 1)
    gaussian = np.exp(-0.5 * (x / sigma) ** 2)
    gaussian /= gaussian.sum()
    if order == 0:
        return gaussian
    taps = x * gaussian if order == 1 else (x**2 - np.sum(x**2 * gaussian)) * gaussian
    return taps / np.sum(taps * x**order / order) / spacing**order


def compute_derivative_taps(sigmas, rules, order):
    """For the derivative along y and then along x, the taps of both axes."""
    return [
        [
            compute_gaussian_taps(sigmas[axis], rules, order * (axis == along), rules.spacing[axis])
            for axis in (0, 1)
        ]
        for along in (0, 1)
    ]


def get_windows(values, shape, rules, is_flipped=False):
    """Each element's window, in two additional axes."""
    for axis, size, edge in zip((-2, -1), shape, rules.edges, strict=True):
        before = (size - 1) // 2 if is_flipped else size // 2
        widths = [(0, 0)] * values.ndim
        widths[axis] = (before, size - 1 - before)
        if edge in NUMPY_PADS:
            values = np.pad(values, widths, NUMPY_PADS[edge])
        else:
            values = np.pad(values, widths, constant_values=float(edge.partition("=")[2] or 0))
    return sliding_window_view(values, shape, axis=(-2, -1))


def fit_planes(values, sigmas, rules):
    """Each window's least-squares slope and its gain on errors, then the window's shape."""
    radii = [max(int(rules.truncate * sigma + 0.5), 1) for sigma in sigmas]
    y, x = np.mgrid[-radii[0] : radii[0] + 1, -radii[1] : radii[1] + 1]
    weights = np.exp(
        -0.5 * ((y / max(sigmas[0], 0.25)) ** 2 + (x / max(sigmas[1], 0.25)) ** 2)
    ).ravel()
    windows = get_windows(values, y.shape, rules).reshape(*values.shape, -1)
    weights = ~np.isnan(windows) * weights / weights.sum()
    basis = np.array([np.ones(y.size), y.ravel(), x.ravel()])
    normal = (weights @ (basis[:, None] * basis).reshape(9, -1).T).reshape(*values.shape, 3, 3)
    is_fitted = (weights.sum(-1) >= 0.5) & (
        np.linalg.det(normal) > 1e-9 * np.diagonal(normal, 0, -2, -1).prod(-1)
    )
    normal[~is_fitted] = np.eye(3)
    factors = (
        np.linalg.inv(normal)[..., 1:, :]
        @ basis
        * weights[..., None, :]
        / np.array(rules.spacing)[:, None]
    )
    slopes = np.linalg.norm((factors * np.nan_to_num(windows)[..., None, :]).sum(-1), axis=-1)
    return np.where(is_fitted, slopes, np.nan), abs(factors).sum((-2, -1)), y.shape


@dataclass
class BoundedArray:
    """Values in float64, NaN where missing, each with the error that the accuracy rule allows."""

    values: np.ndarray
    error: np.ndarray
    accuracy: float

    def bound_error(self, shape, rules, gain, is_flipped=False, accuracy=None):
        zero_padded = Rules(tuple(edge if edge in NUMPY_PADS else "zero" for edge in rules.edges))
        magnitudes = np.nan_to_num(np.abs(get_windows(self.values, shape, rules, is_flipped)))
        inherited = get_windows(self.error, shape, zero_padded, is_flipped).max((-2, -1))
        accuracy = self.accuracy if accuracy is None else accuracy
        return gain * (inherited + magnitudes.max((-2, -1)) * accuracy)

    def restore_missing(self, values, error, rules, can_skip=True):
        if rules.missing != "fill" or not can_skip:
            values = np.where(np.isnan(self.values), np.nan, values)
        return BoundedArray(values, error, self.accuracy)

    def apply_weights(self, weights, rules, is_flipped=False, is_sparse=False):
        """The zeros of a sparse matrix are not part of its window."""
        weights = np.flip(weights) if is_flipped else np.asarray(weights, float)
        is_used = weights != 0 if is_sparse else np.ones(weights.shape, bool)
        windows = get_windows(self.values, weights.shape, rules, is_flipped)[..., is_used]
        error = self.bound_error(weights.shape, rules, np.abs(weights).sum(), is_flipped)
        weights = weights[is_used]
        negative, positive = -weights[weights < 0].sum(), weights[weights > 0].sum()
        can_skip = positive > 0 and negative <= NEGATIVE_WEIGHT_LIMIT * positive
        if not can_skip or rules.missing == "spread":
            return self.restore_missing((windows * weights).sum(-1), error, rules, can_skip)
        is_valid = ~np.isnan(windows)
        valid_weight = is_valid @ weights
        valid_weight[valid_weight <= 4 * self.accuracy * negative] = np.nan
        values = np.where(is_valid, windows, 0) @ weights / valid_weight * weights.sum()
        cancellation = np.nan_to_num(is_valid @ np.abs(weights) / valid_weight, nan=1)
        return self.restore_missing(values, error * cancellation**2, rules)

    def select_rank(self, name, weights, rules):
        products = get_windows(self.values, weights.shape, rules) * weights
        windows = np.sort(products[..., weights != 0])
        valid_count = np.sum(~np.isnan(windows), -1)
        rank = {"min": 0 * valid_count, "median": valid_count // 2}.get(name, valid_count - 1)
        values = np.take_along_axis(windows, rank[..., None], -1)[..., 0]
        if rules.missing == "spread":
            values[valid_count < windows.shape[-1]] = np.nan
        accuracy = 0 if name in RANK_STEPS else None
        error = self.bound_error(weights.shape, rules, np.abs(weights).max(), accuracy=accuracy)
        return self.restore_missing(values, error, rules)

    def apply_gaussian(self, sigmas, rules):
        taps = (compute_gaussian_taps(sigma, rules) for sigma in sigmas)
        return self.apply_weights(np.outer(*taps), rules)

    def apply_derivatives(self, name, sigmas, rules):
        order, combine = (1, np.hypot) if name == "gradient" else (2, np.add)
        y, x = (
            self.apply_weights(np.outer(*taps), rules)
            for taps in compute_derivative_taps(sigmas, rules, order)
        )
        values, error = combine(y.values, x.values), y.error + x.error
        if name == "laplacian" or rules.missing == "spread" or not np.isnan(values).any():
            return BoundedArray(values, error, self.accuracy)
        slopes, gain, shape = fit_planes(self.values, sigmas, rules)
        error = np.where(np.isnan(values), self.bound_error(shape, rules, gain), error)
        return self.restore_missing(np.where(np.isnan(values), slopes, values), error, rules)

    def apply_step(self, name, value, rules):
        if name == "gaussian":
            return self.apply_gaussian(value, rules)
        if name == "box":
            return self.apply_weights(np.ones(value) / np.prod(value), rules)
        if name == "taps":
            return self.apply_weights(np.outer(*value), rules, not rules.correlate)
        if name == "mask":
            return self.apply_weights(value, rules, not rules.correlate, is_sparse=True)
        if name == "sobel":
            along_x = np.outer([1, 2, 1], [-1, 0, 1]) / rules.spacing["yx".index(value)]
            return self.apply_weights(along_x if value == "x" else along_x.T, rules)
        if name in ("gradient", "laplacian"):
            return self.apply_derivatives(name, value, rules)
        if name in ("highpass", "sharpen"):
            input_weight, amount = (0, 1) if name == "highpass" else (1, value[1])
            blurred = self.apply_gaussian(value if name == "highpass" else value[:1] * 2, rules)
            values = input_weight * self.values + amount * (self.values - blurred.values)
            error = (input_weight + 2 * abs(amount)) * blurred.error
            return BoundedArray(values, error, self.accuracy)
        weights = np.ones(value) if name in RANK_STEPS else np.asarray(value)
        return self.select_rank(name, weights, rules)


def compute_expected(values, steps, rules, dtype="float32", error=0):
    """`dtype` is that of the arithmetic, and `error` that of `values`."""
    array = BoundedArray(np.asarray(values, float), error + np.zeros(values.shape), ACCURACY[dtype])
    for name, value in steps:
        array = array.apply_step(name, value, rules)
    return array


def apply_scipy_step(values, name, value, rules):
    """For a 2-D array without missing elements, and one edge mode but a non-zero constant."""
    mode = {"mode": rules.edges[0].replace("zero", "constant")}
    gaussian_options = {"truncate": rules.truncate, **mode}

    def apply_separable(function, taps):
        return function(function(values, taps[0], 0, **mode), taps[1], 1, **mode)

    def compute_derivatives(order):
        all_taps = compute_derivative_taps(value, rules, order)
        return [apply_separable(ndimage.correlate1d, taps) for taps in all_taps]

    def compute_highpass(sigma):
        return values - ndimage.gaussian_filter(values, sigma, **gaussian_options)

    def compute_sobel(axis):
        return ndimage.sobel(values, axis, **mode) / rules.spacing[axis]

    def compute_max_product():
        weights = np.asarray(value)
        is_used = weights != 0
        return ndimage.generic_filter(
            values, lambda window: np.max(window * weights[is_used]), footprint=is_used, **mode
        )

    filter_1d = ndimage.correlate1d if rules.correlate else ndimage.convolve1d
    filter_2d = ndimage.correlate if rules.correlate else ndimage.convolve
    return {
        "gaussian": lambda: ndimage.gaussian_filter(values, value, **gaussian_options),
        "box": lambda: ndimage.uniform_filter(values, value, **mode),
        "taps": lambda: apply_separable(filter_1d, value),
        "mask": lambda: filter_2d(values, np.asarray(value), **mode),
        "sobel": lambda: compute_sobel("yx".index(value)),
        "gradient": lambda: np.hypot(*compute_derivatives(1)),
        "laplacian": lambda: np.add(*compute_derivatives(2)),
        "highpass": lambda: compute_highpass(value),
        "sharpen": lambda: values + value[1] * compute_highpass(value[0]),
        "min": lambda: ndimage.minimum_filter(values, value, **mode),
        "max": lambda: ndimage.maximum_filter(values, value, **mode),
        "max-mask": compute_max_product,
        "median": lambda: ndimage.median_filter(values, value, **mode),
    }[name]()


def assert_close(actual, expected, error, fill=None):
    """`actual` is as stored: rounded to its dtype and, if integer, clamped and never `fill`."""
    assert actual.shape == expected.shape
    is_missing = np.isnan(expected)
    if actual.dtype.kind == "f":
        np.testing.assert_array_equal(np.isnan(actual), is_missing)
        low, high = (expected - error).astype(actual.dtype), (expected + error).astype(actual.dtype)
    else:
        np.testing.assert_array_equal(actual == fill, is_missing)
        limits = np.iinfo(actual.dtype)
        low, high = np.clip(np.rint([expected - error, expected + error]), limits.min, limits.max)
        low, high = low - (low == fill), high + (high == fill)
    wrong = np.argwhere(~is_missing & ((actual < low) | (actual > high)))
    if len(wrong):
        index = tuple(wrong[0])
        raise AssertionError(
            f"{len(wrong)} elements differ; {index} is {actual[index]}, not {expected[index]}"
        )
