"""halotile.ndimage on dask arrays and DataArrays."""

import subprocess
import sys
import warnings

import numpy as np
import pytest
import scipy.ndimage
import xarray
from halotile import ndimage
from ndimage_cases import assert_close, draw_arguments

dask_array = pytest.importorskip("dask.array")

IMAGE = np.random.default_rng(0).random((23, 31), np.float32)
VOLUME = np.random.default_rng(1).random((7, 12, 9), np.float32)


def create_series():
    coordinates = {"y": np.arange(12) / 2, "x": np.arange(9), "height": 2.0}
    return xarray.DataArray(VOLUME, coordinates, ("time", "y", "x"), "sst", {"units": "K"})


def test_importing_the_package_reaches_ndimage_and_defers_numpy():
    script = "import halotile, sys; assert 'numpy' not in sys.modules; halotile.ndimage.sobel"
    subprocess.run(
        [sys.executable, "-c", f"import sys; sys.path = {sys.path}; {script}"], check=True
    )


@pytest.mark.parametrize("name", ndimage.__all__)
def test_dask_gives_the_bits_of_numpy(name):
    function = getattr(ndimage, name)
    for seed in range(6):
        random = np.random.default_rng(seed)
        shape = [(150,), (70, 83), (35, 9, 40)][seed % 3]
        array = random.random(shape, np.float32)
        keywords = draw_arguments(random, name, array.ndim)
        chunks = tuple(int(random.integers(length // 5, length)) for length in shape)
        print(seed, chunks, keywords)
        source = dask_array.from_array(array, chunks)
        lazy, expected = function(source, **keywords), function(array, **keywords)
        assert (lazy.chunks, lazy.dtype) == (source.chunks, expected.dtype)
        np.testing.assert_array_equal(lazy.compute(scheduler="sync"), expected, strict=True)


@pytest.mark.parametrize("mode", ["reflect", "wrap"])
def test_wide_box_gives_the_same_bits_for_any_chunks(mode):
    line = np.random.default_rng(0).random(1003, np.float32)
    lazy = ndimage.uniform_filter(dask_array.from_array(line, 101), 45, mode=mode)
    np.testing.assert_array_equal(lazy.compute(), ndimage.uniform_filter(line, 45, mode=mode))


def test_dask_reads_only_the_blocks_that_a_result_needs():
    read_blocks = []

    def create_block(block_id=None):
        read_blocks.append(block_id)
        return np.ones((50, 50), np.uint8)

    source = dask_array.map_blocks(
        create_block, chunks=((50,) * 9,) * 2, meta=np.empty((0, 0), "u1")
    )
    lazy = ndimage.gaussian_filter(source, 2)
    assert not read_blocks
    np.testing.assert_allclose(lazy[:50, :50].compute(), 1, rtol=1e-6)
    assert sorted(read_blocks) == [(0, 0), (0, 1), (1, 0), (1, 1)]


def test_dask_checks_arguments_before_it_computes():
    with pytest.raises(ValueError, match="sigma"):
        ndimage.gaussian_filter(dask_array.from_array(IMAGE, 10), -1)


def test_dask_distributed():
    distributed = pytest.importorskip("distributed")
    lazy = ndimage.convolve(dask_array.from_array(IMAGE, 12), [[1j, 2, 3]], mode="wrap")
    options = {"n_workers": 1, "threads_per_worker": 2, "dashboard_address": None}
    with distributed.LocalCluster(host="127.0.0.1", **options) as cluster, cluster.get_client():
        result = lazy.compute()
    np.testing.assert_array_equal(result, ndimage.convolve(IMAGE, [[1j, 2, 3]], mode="wrap"))


@pytest.mark.parametrize("chunks", [None, {"time": 2, "y": 6}])
def test_data_array_keeps_its_labels(chunks):
    series = create_series()
    series.encoding = {"dtype": "int16", "scale_factor": 1e-4}
    result = ndimage.median_filter(
        series.chunk(chunks) if chunks else series, (5, 3), axes=("x", "y")
    )
    assert isinstance(result.data, dask_array.Array if chunks else np.ndarray)
    expected = series.copy(data=scipy.ndimage.median_filter(VOLUME, (1, 3, 5)))
    xarray.testing.assert_identical(result.compute(), expected)
    assert not result.encoding
    assert_close(ndimage.sobel(series, "time").data, scipy.ndimage.sobel(VOLUME, 0))


def test_unknown_dimension_lists_the_real_ones():
    with pytest.raises(ValueError, match=r"'lat'.*'time', 'y', 'x'"):
        ndimage.gaussian_filter(create_series(), 1, axes="lat")


def test_undecoded_nodata_is_missing():
    line = xarray.DataArray(np.int16([10, 20, -999, 40, 50]), attrs={"_FillValue": -999})
    result = ndimage.uniform_filter(line, 3, missing="skip")
    assert_close(result.data, [40 / 3, 15, np.nan, 45, 140 / 3])
    assert "_FillValue" not in result.attrs


def test_dask_map_overlap():
    image = (np.tile(IMAGE, (5, 4)) * 255).astype(np.uint8)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        lazy = dask_array.from_array(image, chunks=40).map_overlap(
            ndimage.gaussian_filter, depth=8, boundary="none", sigma=2
        )
    assert lazy.dtype == np.float32
    np.testing.assert_array_equal(lazy.compute(), ndimage.gaussian_filter(image, 2))


@pytest.mark.parametrize("chunks", [None, {"time": 2}])
def test_xarray_apply_ufunc(chunks):
    stack = xarray.DataArray(VOLUME, dims=("y", "time", "x"))
    result = xarray.apply_ufunc(
        ndimage.gaussian_filter,
        stack.chunk(chunks) if chunks else stack,
        input_core_dims=[["y", "x"]],
        output_core_dims=[["y", "x"]],
        kwargs={"sigma": 2, "axes": (-2, -1)},
        dask="parallelized",
    )
    expected = scipy.ndimage.gaussian_filter(VOLUME.astype(float), (2, 0, 2))
    assert_close(result.transpose(*stack.dims).values, expected)
