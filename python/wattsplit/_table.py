"""The table, and everything that can stand for one."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any, TypeAlias, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._frames import frame_of
from ._frames.base import METER, Frame, Rows, as_datetimes, micros_of, unmasked
from ._jobs import result
from ._options import Duration, Moment, Path, flags, spelled
from .errors import InputError

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

Data: TypeAlias = Any
"""A `Table`, a path or a list of paths, a pandas, Polars or Arrow table, or a dict of arrays."""


class Table:
    """Readings or estimates on a regular grid. It never changes, and it needs NumPy alone.

    `table["fridge"]` is a read-only float32 view, with NaN for "not measured", and `table[:1440]`
    is a table of those rows. A missing row is a gap.
    """

    _input_paths: tuple[str, ...] = ()
    """The files and directories that the rows were computed from, which `write` does not replace."""
    _is_estimate = False
    """Whether the rows are those of `split`, other than its totals."""

    def __init__(
        self, time: ArrayLike, columns: Mapping[str, ArrayLike], period: Duration | None = None
    ) -> None:
        """Takes UTC datetime64 times, and columns named and measured as in the table format.

        Rows are sorted and averaged over `period`, by default their usual spacing. Unlike
        `wattsplit.read`, it does not interpret names or units.
        """
        arrays = [
            (name, np.asarray(unmasked(values), np.float32).ravel()) for name, values in columns.items()
        ]
        self._adopt(
            _native.Table(micros_of(as_datetimes(time)), arrays, None if period is None else spelled(period))
        )

    def _adopt(self, native: _native.Table) -> Table:
        self._native, self._rows = native, Rows(*native.views())
        return self

    @property
    def time(self) -> NDArray[np.datetime64]:
        """The start of each row's interval, in UTC."""
        return self._rows.micros.view("datetime64[us]")

    @property
    def columns(self) -> list[str]:
        """The name of every column but the time."""
        return list(self._rows.columns)

    @property
    def period(self) -> timedelta:
        """The spacing of the rows."""
        return timedelta(microseconds=self._native.period)

    def __len__(self) -> int:
        return len(self._rows.micros)

    def __contains__(self, name: object) -> bool:
        return name == "time" or name in self._rows.columns

    __iter__ = None

    @overload
    def __getitem__(self, key: str) -> NDArray[Any]: ...
    @overload
    def __getitem__(self, key: slice | list[str] | NDArray[Any]) -> Table: ...
    def __getitem__(self, key: Any) -> NDArray[Any] | Table:
        """A column by name, a table of the columns in a list, or one of the rows in a slice or a mask."""
        columns = self._rows.columns
        if isinstance(key, str):
            for name in (key, key.removesuffix(".p"), f"{key}.p"):
                if name in self:
                    return self.time if name == "time" else columns[name]
            raise KeyError(f"there is no column {key!r}, only {', '.join(columns)}")
        if isinstance(key, int | np.integer):
            raise TypeError(f"take one row as a table, with [{key}:{key + 1 or ''}]")
        if isinstance(key, list) and all(isinstance(name, str) for name in key):
            table = Table(self.time, {name: self[name] for name in key if name != "time"}, self.period)
        else:
            table = Table(
                self.time[key], {name: values[key] for name, values in columns.items()}, self.period
            )
        return self._copy_origin(table)

    def between(self, from_: Moment | None = None, until: Moment | None = None) -> Table:
        """The rows from `from_` up to, but not including, `until`. Times without an offset are UTC."""
        job = _native.read(self._native, flags("read", {"from_": from_, "until": until}), None)
        return self._copy_origin(wrap(result(job)))

    def _copy_origin(self, table: Table) -> Table:
        table._input_paths = self._input_paths
        table._is_estimate = self._is_estimate
        return table

    def _check_estimate_is_marked(self, path: Path) -> None:
        """The reader recognises an estimate among measurements by `other` or an uncertainty column."""
        marker_suffixes = (".on", ".low", ".high")
        if any(name.partition(".")[0] == "other" or name.endswith(marker_suffixes) for name in self.columns):
            return
        output_path = os.path.realpath(path)
        if any(output_path.startswith(os.path.realpath(name) + os.sep) for name in self._input_paths):
            cause = "an estimate without `other` would be read as measurements in an input directory"
            raise InputError(f"{os.fspath(path)}: {cause}\n  help: write it to another directory")

    def write(self, path: Path) -> None:
        """Writes `.csv`, `.csv.gz`, `.parquet` or `.jsonl`. The file ends up complete or untouched.

        Raises `InputError` if `path` is write-protected, or is a file that the table was computed from.
        """
        _native.check_output(path, self._input_paths)
        if self._is_estimate:
            self._check_estimate_is_marked(path)
        result(_native.write(self._native, path))

    def to_pandas(self) -> pd.DataFrame:
        """A copy with the time as its index."""
        from ._frames.pandas import to_pandas

        return to_pandas(self._rows)

    def to_polars(self) -> pl.DataFrame:
        """The same memory as a Polars frame, with null for "not measured"."""
        from ._frames.polars import to_polars

        return to_polars(self._rows)

    def to_arrow(self) -> Any:
        """The same memory as a `pyarrow.Table`, with null for "not measured"."""
        from ._frames.arrow import to_arrow

        return to_arrow(self._rows)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.to_arrow().__arrow_c_stream__(requested_schema)

    def __reduce__(self) -> tuple[type[Table], tuple[object, ...]]:
        return Table, (self.time, self._rows.columns, self.period)

    def __repr__(self) -> str:
        span = " from {}Z to {}Z".format(*self.time[[0, -1]].astype("datetime64[s]")) if len(self) else ""
        every = f"{self.period.total_seconds():g} s"
        return f"<wattsplit.Table: {len(self):,} rows of {every}{span}; {', '.join(self.columns)}>"


def wrap(native: _native.Table, input_paths: tuple[str, ...] = ()) -> Table:
    table = Table.__new__(Table)._adopt(native)
    table._input_paths = input_paths
    return table


def paths_of(data: Data) -> list[Path] | None:
    items = data if isinstance(data, Sequence) and not isinstance(data, str) else [data]
    return list(items) if all(isinstance(item, str | os.PathLike) for item in items) else None


def get_input_paths(data: Data, options: Mapping[str, object] | None = None) -> tuple[str, ...]:
    """Returns the absolute paths that `data` names or was computed from, and those that `options` name."""
    paths = data._input_paths if isinstance(data, Table) else paths_of(data) or []
    option_values = [(options or {}).get(keyword) for keyword in ("mapping", "calibration", "labels")]
    option_paths = [value for value in option_values if isinstance(value, str | os.PathLike)]
    names = [os.fsdecode(path) for path in (*paths, *option_paths)]
    return tuple(name if name == "-" else os.path.join(os.getcwd(), name) for name in names)


def find_meter_label(labels: Sequence[str], options: Mapping[str, object]) -> str | None:
    """Returns the label that the options `column` or `mapping` give as `meter_id`, or that has that name."""
    mapping_options = {keyword: options.get(keyword) for keyword in ("column", "mapping")}
    index = _native.find_meter_column(labels, flags("read", mapping_options))
    return None if index is None else labels[index]


def source_of(
    data: Data, options: Mapping[str, object] | None = None
) -> tuple[_native._Source, Frame | None]:
    """The data as the native half takes it, and its data frame if it is one."""
    if isinstance(data, Table):
        return data._native, None
    if (paths := paths_of(data)) is not None:
        return paths, None
    frame = frame_of(data)
    frame.meter_label = find_meter_label(frame.labels, options or {}) or METER
    return frame.source(), frame
