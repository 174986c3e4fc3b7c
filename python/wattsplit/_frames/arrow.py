from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .base import METER, Column, Frame, Rows, Texts, Times, column_of, micros_of

_OTHER_NUMBERS = (pa.types.is_decimal, pa.types.is_boolean, pa.types.is_null)


def _is_unread(kind: Any) -> bool:
    return bool(pa.types.is_nested(kind)) or "binary" in str(kind)


def _takeable(values: Any) -> Any:
    """pyarrow cannot pick rows from the string views that Polars hands over."""
    if pa.types.is_string_view(values.type):
        return values.cast(pa.large_string())
    if pa.types.is_dictionary(values.type) and pa.types.is_string_view(values.type.value_type):
        return values.cast(pa.dictionary(values.type.index_type, pa.large_string()))
    return values


def _column(values: Any) -> Column:
    kind = values.type
    if pa.types.is_timestamp(kind):
        return Times(micros_of(values.to_numpy()), kind.tz is not None)
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return column_of(values.to_numpy())
    if any(is_kind(kind) for is_kind in _OTHER_NUMBERS):
        return column_of(values.cast(pa.float64()).to_numpy())
    coded = _takeable(values).cast(pa.large_string()).dictionary_encode().combine_chunks()
    return Texts(coded.indices.fill_null(-1).to_numpy().astype(np.int64), coded.dictionary.to_pylist())


def to_arrow(rows: Rows) -> Any:
    columns = {name: pa.array(values, from_pandas=True) for name, values in rows.columns.items()}
    return pa.table({"time": pa.array(rows.micros, pa.timestamp("us", "UTC")), **columns})


class ArrowFrame(Frame):
    """Anything with Arrow's stream interface, such as a DuckDB relation. It comes back as a pyarrow table."""

    def __init__(self, data: Any) -> None:
        self.is_batch = isinstance(data, pa.RecordBatch)
        self.data = data if isinstance(data, pa.Table) else pa.table(data)
        flat = [place for place, field in enumerate(self.data.schema) if not _is_unread(field.type)]
        self.labels = [self.data.column_names[place] for place in flat]
        self.columns = [_column(self.data.column(place)) for place in flat]

    def like(self, rows: Rows) -> Any:
        table = to_arrow(rows)
        if (label := self.time_label()) is not None:
            own = self.data[label].type
            times = table["time"].cast(pa.timestamp("us", own.tz or rows.zone))
            times = times if own.tz else pc.local_timestamp(times)
            table = table.set_column(0, "time", times.cast(own))
        if rows.meters is not None:
            table = table.add_column(0, METER, _takeable(self.data[self.meter_label]).take(rows.meters))
        return table.to_batches()[0] if self.is_batch else table
