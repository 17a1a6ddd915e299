"""A pytest plugin that runs scipy's own tests of scipy.ndimage against halotile.ndimage.

    pytest -p scipy_suite_plugin --pyargs scipy.ndimage.tests.test_filters

It writes the outcome of each test that called halotile to $HALOTILE_SUITE_RESULTS, as JSON.
"""

import functools
import json
import os
from pathlib import Path

import halotile.ndimage
import pytest
import scipy.ndimage
from scipy._lib._array_api import xp_capabilities_table

called = set()
results = {}


def record_calls(function):
    @functools.wraps(function)
    def call_function(*arguments, **keywords):
        called.add(function.__name__)
        return function(*arguments, **keywords)

    return call_function


for name in halotile.ndimage.__all__:
    replacement = record_calls(getattr(halotile.ndimage, name))
    xp_capabilities_table[replacement] = xp_capabilities_table[getattr(scipy.ndimage, name)]
    setattr(scipy.ndimage, name, replacement)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    called.clear()
    failure = None
    try:
        return (yield)
    except BaseException as error:
        failure = f"{type(error).__name__}: {error}"
        raise
    finally:
        if called:
            results[item.nodeid.partition("::")[2]] = failure


def pytest_sessionfinish():
    Path(os.environ["HALOTILE_SUITE_RESULTS"]).write_text(json.dumps(results))
