"""xarray's DataArray: its missing values, and its labels on a result."""

from typing import Any

import numpy as np

from ._adapters import Array, is_instance

_NODATA_ATTRIBUTES = ("_FillValue", "missing_value")
# These describe the input's values, which a filter changes.
_STALE_ATTRIBUTES = (*_NODATA_ATTRIBUTES, "actual_range", "valid_range", "valid_min", "valid_max")


def is_labeled(array: Any) -> bool:
    return is_instance(array, "xarray", "DataArray")


def mask_nodata(array: Any) -> Any:
    """Makes NaN of the nodata values that remain in an array that was opened without decoding."""
    for name in _NODATA_ATTRIBUTES:
        for value in np.ravel(array.attrs.get(name, ())):
            if not np.isnan(value):
                array = array.where(array != value)
    return array


def attach_labels(template: Any, data: Array) -> Any:
    """The input's encoding is dropped, because its packing may not hold the results."""
    result = template.copy(deep=False, data=data)
    result.attrs = {k: v for k, v in template.attrs.items() if k not in _STALE_ATTRIBUTES}
    result.encoding = {k: v for k, v in template.encoding.items() if k == "grid_mapping"}
    return result
