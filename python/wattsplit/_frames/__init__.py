"""Data frames of other libraries, as NumPy columns and back. None is imported before one is given."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .base import Frame, NumpyFrame


def frame_of(data: Any) -> Frame:
    libraries = {kind.__module__.partition(".")[0] for kind in type(data).__mro__}
    if "pandas" in libraries:
        from .pandas import PandasFrame

        return PandasFrame(data)
    if "polars" in libraries:
        from .polars import PolarsFrame

        return PolarsFrame(data)
    if "pyspark" in libraries:
        raise TypeError("a Spark data frame goes to wattsplit.spark.split or wattsplit.spark.train")
    if hasattr(data, "__arrow_c_stream__"):
        from .arrow import ArrowFrame

        return ArrowFrame(data)
    if isinstance(data, np.ndarray) and data.dtype.names:
        return NumpyFrame({name: data[name] for name in data.dtype.names})
    if isinstance(data, Mapping):
        return NumpyFrame(data)
    raise TypeError(
        f"{type(data).__name__} is not data: give a path, a wattsplit.Table, "
        "a pandas, Polars or Arrow table, or a dict of arrays with one named 'time'"
    )
