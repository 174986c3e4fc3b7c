from typing import Any

import numpy as np
import polars as pl

from .base import METER, Column, Frame, Rows, Texts, Times, column_of

_UNREAD = (pl.Binary, pl.Duration, pl.Object)
_NO_TIME = np.iinfo(np.int64).min


def _column(values: pl.Series) -> Column:
    if isinstance(values.dtype, pl.Datetime):
        micros = values.dt.cast_time_unit("us").to_physical()
        micros = micros.fill_null(_NO_TIME) if micros.has_nulls() else micros
        return Times(micros.to_numpy(), values.dtype.time_zone is not None)
    if values.dtype.is_decimal() or values.dtype in (pl.Boolean, pl.Null):
        values = values.cast(pl.Float64)
    if values.dtype.is_numeric():
        return column_of(values.to_numpy())
    values = values.cast(pl.String)
    texts = values.drop_nulls().unique(maintain_order=True)
    return Texts(
        values.cast(pl.Enum(texts)).to_physical().cast(pl.Int64).fill_null(-1).to_numpy(), texts.to_list()
    )


def to_polars(rows: Rows) -> pl.DataFrame:
    times = pl.Series("time", rows.micros).cast(pl.Datetime("us", "UTC"))
    return pl.DataFrame([times, *(pl.Series(*column, nan_to_null=True) for column in rows.columns.items())])


class PolarsFrame(Frame):
    def __init__(self, data: Any) -> None:
        self.is_lazy = isinstance(data, pl.LazyFrame)
        self.data: pl.DataFrame = data.collect() if self.is_lazy else pl.DataFrame(data)
        flat = [
            values for values in self.data if not values.dtype.is_nested() and values.dtype not in _UNREAD
        ]
        self.labels, self.columns = [values.name for values in flat], list(map(_column, flat))

    def like(self, rows: Rows) -> pl.DataFrame | pl.LazyFrame:
        frame = to_polars(rows)
        own = self.data.schema.get(self.time_label() or "time")
        if isinstance(own, pl.Datetime):
            times = frame["time"].dt.convert_time_zone(own.time_zone or rows.zone)
            times = times if own.time_zone else times.dt.replace_time_zone(None)
            frame.replace_column(0, times.dt.cast_time_unit(own.time_unit))
        if rows.meters is not None:
            frame.insert_column(0, self.data[self.meter_label].gather(rows.meters).alias(METER))
        return frame.lazy() if self.is_lazy else frame
