from typing import Any

import numpy as np
import pandas as pd

from .base import METER, Column, Frame, Rows, Texts, Times, column_of, micros_of


def _is_time(values: Any) -> bool:
    return bool(values.dtype.kind == "M")


def _is_nested(values: Any) -> bool:
    return values.dtype == object and not all(map(pd.api.types.is_scalar, values.dropna().iloc[:1]))


def _column(values: Any) -> Column:
    if _is_time(values):
        times = pd.DatetimeIndex(values)
        return Times(micros_of(times), times.tz is not None)
    if values.dtype.kind in "fiub":
        is_plain = isinstance(values.dtype, np.dtype)
        return column_of(values.to_numpy() if is_plain else values.to_numpy(np.float64, na_value=np.nan))
    codes, texts = pd.factorize(values)
    return Texts(codes.astype(np.int64, copy=False), list(map(str, texts.tolist())))


def _label(label: object) -> str:
    return ".".join(str(part) for part in label if part != "") if isinstance(label, tuple) else str(label)


def _utc_index(rows: Rows) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(rows.micros, dtype="datetime64[us, UTC]", name="time", copy=False)


def to_pandas(rows: Rows) -> pd.DataFrame:
    return pd.DataFrame(dict(rows.columns), index=_utc_index(rows).copy(deep=True))


class PandasFrame(Frame):
    """An index counts as columns if it holds times or has a name. A series is the mains."""

    def __init__(self, data: Any) -> None:
        if isinstance(data, pd.Series):
            data = data.to_frame(data.name if str(data.name).startswith("mains") else "mains")
        if isinstance(data.index, pd.PeriodIndex):
            data = data.to_timestamp()
        columns = [(_label(label), values) for label, values in data.items() if not _is_nested(values)]
        levels = (data.index.get_level_values(level) for level in range(data.index.nlevels))
        named = {"time" if _is_time(level) else level.name: level for level in levels}
        self.levels = {str(label): level for label, level in named.items() if label is not None}
        for label, _ in columns:
            self.levels.pop(label, None)
        everything = [*self.levels.items(), *columns]
        self.series = dict(everything)
        self.labels = [label for label, _ in everything]
        self.columns = [_column(values) for _, values in everything]

    def like(self, rows: Rows) -> pd.DataFrame:
        times = _utc_index(rows)
        if (label := self.time_label()) is not None:
            model = pd.DatetimeIndex(self.series[label].array[:0])
            times = times.tz_convert(model.tz) if model.tz else times.tz_convert(rows.zone).tz_localize(None)
            times = times.as_unit("ms" if model.unit == "s" and (rows.micros % 10**6).any() else model.unit)
        keys: dict[str, Any] = {"time": times}
        if rows.meters is not None:
            meter_ids = self.series[self.meter_label].array.take(rows.meters)
            keys = {METER: pd.Index(meter_ids, name=METER), **keys}
        if "time" not in self.levels:
            return pd.DataFrame({**keys, **rows.columns}, copy=False)
        keys["time"] = times.rename(self.levels["time"].name)
        level_labels = [METER if label == self.meter_label else label for label in self.levels]
        indexed = [keys.pop(label) for label in level_labels if label in keys]
        index = indexed[0] if len(indexed) == 1 else pd.MultiIndex.from_arrays(indexed)
        return pd.DataFrame({**keys, **rows.columns}, index=index, copy=False)
