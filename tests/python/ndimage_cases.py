"""Seeded arrays and arguments for which halotile.ndimage promises scipy's numbers."""

import numpy as np

MODES = ["reflect", "mirror", "nearest", "wrap", "constant"]
MODES += ["grid-mirror", "grid-wrap", "grid-constant"]


def assert_close(result, expected):
    expected = np.asarray(expected, np.float64)
    assert result.shape == expected.shape
    share = 1e-12 if result.dtype == np.float64 else 1e-5
    scale = max(
        4, np.nanmax(np.abs(expected))
    )  # derivatives can be far smaller than the input values
    np.testing.assert_allclose(result, expected, rtol=0, atol=share * scale)


def choose(random, choices):
    return choices[random.integers(len(choices))]


def draw_array(random):
    """Values up to 4. Axes are long enough to keep scipy clear of its fault in far reflections."""
    rank = choose(random, [1, 2, 2, 2, 3, 3, 4])
    shape = random.integers(3, [0, 200, 50, 14, 7][rank], rank)
    return (random.random(shape) * 4).astype(choose(random, ["f4", "f4", "f8", "u1", "i2", "i4"]))


def generate_axes(random, rank, most):
    """The axes, and the argument that names them."""
    if rank <= most and random.random() < 0.5:
        return list(range(rank)), None
    axes = sorted(random.permutation(rank)[: random.integers(1, min(rank, most) + 1)].tolist())
    return axes, [axis - rank * choose(random, [0, 1]) for axis in axes]


def generate_scalar_or_list(random, choices, count):
    values = [choose(random, choices) for _ in range(count)]
    return choose(random, [values[0], values, tuple(values)])


def generate_origins(random, sizes):
    return [int(random.integers(-(size // 2), (size - 1) // 2 + 1)) for size in sizes]


def generate_gaussian(random, name, rank):
    width = {"truncate": choose(random, [4.0, 2.5, 0])}
    if name == "gaussian_filter1d":
        return {
            "sigma": choose(random, [0.7, 2, 5.5]),
            "axis": int(random.integers(-rank, rank)),
            "order": choose(random, [0, 1, 2, 3]),
            "radius": choose(random, [None, 0, 3]),
            "mode": choose(random, MODES),
            "cval": 1.5,
            **width,
        }
    axes, named = generate_axes(random, rank, 4)
    order = generate_scalar_or_list(random, [0, 0, 0, 1, 2], len(axes))
    return {
        "sigma": generate_scalar_or_list(random, [0, 0.7, 2, 5.5], len(axes)),
        "axes": named and choose(random, [named, named[::-1]]),
        "order": order,
        "radius": generate_scalar_or_list(random, [None, None, 0, 3], len(axes)),
        "mode": generate_scalar_or_list(random, MODES, len(axes)),
        "cval": 0 if np.any(order) else -2.5,
        **width,
    }


def generate_derivative(random, name, rank):
    axes, named = generate_axes(random, rank, 3)
    count = len(axes) if name == "gaussian_laplace" else rank
    sigma = generate_scalar_or_list(random, [0.7, 1, 2.5], count)
    width = choose(random, [{}, {"truncate": 2}, {"radius": 3}])
    return {"sigma": sigma, "axes": named, "mode": choose(random, MODES), **width}


def generate_weights(random, name, rank):
    common = {"mode": choose(random, MODES), "cval": 1.5}
    if name.endswith("1d"):
        size = int(random.integers(1, 12))
        weights, (origin,) = random.normal(size=size), generate_origins(random, [size])
        return {"weights": weights, "origin": origin, "axis": choose(random, range(rank)), **common}
    axes, named = generate_axes(random, rank, 3)
    shape = random.integers(1, 7, len(axes))
    weights = random.normal(size=shape) * (random.random(shape) < 0.8)
    return {"weights": weights, "origin": generate_origins(random, shape), "axes": named, **common}


def generate_window(random, name, rank):
    if name.endswith("1d"):
        size, axis = choose(random, [1, 2, 5, 21]), int(random.integers(-rank, rank))
        (origin,) = generate_origins(random, [size])
        return {
            "size": size,
            "axis": axis,
            "origin": origin,
            "mode": choose(random, MODES),
            "cval": 2,
        }
    is_median = name in ("median_filter", "percentile_filter", "rank_filter")
    has_footprint = name != "uniform_filter" and random.random() < 0.4
    axes, named = generate_axes(random, rank, 3 if is_median or has_footprint else 4)
    sizes = [choose(random, [1, 2, 3, 4, 5, 6 if is_median or has_footprint else 21]) for _ in axes]
    origins = generate_origins(random, sizes)
    keywords = {"axes": named, "cval": 2, "origin": origins[0] if rank == 1 else origins}
    # scipy's rank filters of a vector ignore the gaps of a footprint.
    has_gaps = has_footprint and not (is_median and rank == 1)
    footprint = random.random(sizes) < (0.7 if has_gaps else 1)
    footprint.flat[0] = True
    if name == "rank_filter":
        keywords["rank"] = int(random.integers(-footprint.sum(), footprint.sum()))
    if name == "percentile_filter":
        keywords["percentile"] = choose(random, [0, 10, 29, 66.6, 100, -20])
    if has_footprint:
        return {"footprint": footprint, "mode": choose(random, MODES), **keywords}
    mode = choose(random, MODES) if is_median else generate_scalar_or_list(random, MODES, len(axes))
    return {"size": sizes, "mode": mode, **keywords}


def draw_arguments(random, name, rank):
    if name == "laplace":
        axes, named = generate_axes(random, rank, 3)
        return {"axes": named, "mode": generate_scalar_or_list(random, MODES, len(axes)), "cval": 2}
    if name in ("sobel", "prewitt"):
        return {
            "axis": int(random.integers(-rank, rank)),
            "mode": generate_scalar_or_list(random, MODES, rank),
        }
    if name.startswith("gaussian_filter"):
        return generate_gaussian(random, name, rank)
    if name.startswith("gaussian"):
        return generate_derivative(random, name, rank)
    has_weights = name.startswith(("convolve", "correlate"))
    return (generate_weights if has_weights else generate_window)(random, name, rank)
