"""What all data frames come down to."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..errors import InputError

METER = "meter_id"
Integers: TypeAlias = NDArray[np.int64]
Floats: TypeAlias = Mapping[str, NDArray[np.float32]]


class Times(NamedTuple):
    micros: Integers
    are_instants: bool
    """False for times on a wall clock."""


class Texts(NamedTuple):
    codes: Integers
    """Places in `texts`, or -1."""
    texts: list[str]


Column: TypeAlias = NDArray[Any] | Times | Texts


class Rows(NamedTuple):
    """What a new data frame is made of."""

    micros: Integers
    columns: Floats
    zone: str = "UTC"
    """The zone in which to give times, if the input's had none."""
    meters: Integers | None = None
    """In a fleet, for each row a row of the input with the same meter."""


class Frame(ABC):
    labels: list[str]
    columns: list[Column]
    meter_label: str = METER
    """The input's column of meter ids. An estimate always names that column `METER`."""

    @abstractmethod
    def like(self, rows: Rows) -> Any:
        """A data frame of this one's library, with its kind of time."""

    def time_label(self) -> str | None:
        """The column of timestamps, if there is one, whose type an estimate's time takes."""
        labels = [
            label
            for label, column in zip(self.labels, self.columns, strict=True)
            if isinstance(column, Times)
        ]
        return "time" if "time" in labels else next(iter(labels), None)

    def source(self) -> tuple[list[str], list[Column]]:
        """As the native half takes it. Meters' ids become text here, so that `rows_of` knows them again."""
        for place, (label, ids) in enumerate(zip(self.labels, self.columns, strict=True)):
            if label == self.meter_label and isinstance(ids, np.ndarray):
                distinct, codes = np.unique(ids, return_inverse=True)
                texts = [str(own).removesuffix(".0") if own == own else "" for own in distinct.tolist()]
                self.columns[place] = Texts(codes.astype(np.int64, copy=False), texts)
        return self.labels, self.columns

    def rows_of(self, meters: Iterable[str]) -> Integers:
        """A row of each of these meters, whose ids the reader has trimmed."""
        codes, texts = cast(Texts, self.columns[self.labels.index(self.meter_label)])
        rows = np.zeros(len(texts) + 1, np.int64)
        rows[codes] = np.arange(len(codes))
        trimmed = {text.removeprefix("'").strip(): row for text, row in zip(texts, rows, strict=False)}
        return np.array([trimmed[meter.removeprefix("'")] for meter in meters])


def micros_of(times: ArrayLike) -> Integers:
    return np.ascontiguousarray(times, "datetime64[us]").view(np.int64)


def as_datetimes(times: Any) -> NDArray[np.datetime64]:
    """Also takes pandas's times with a zone, which NumPy would turn into objects."""
    times = times if hasattr(getattr(times, "dtype", None), "kind") else np.asarray(times)
    if (
        times.dtype.kind != "M"
        or times.ndim != 1
        or np.isnat(datetimes := np.asarray(times, "datetime64[us]")).any()
    ):
        raise InputError("the times are not all datetime64\n  help: convert them, or use wattsplit.read")
    return datetimes


def unmasked(values: ArrayLike) -> NDArray[Any]:
    """NumPy would drop a mask, and with it that those values were not measured."""
    has_mask = isinstance(values, np.ma.MaskedArray) and values.dtype.kind in "fiub"
    return np.ma.filled(np.ma.asarray(values, float), np.nan) if has_mask else np.asarray(values)


def column_of(values: NDArray[Any]) -> Column:
    """Contiguous float32, float64 and int64 are not copied."""
    if values.dtype.kind == "M":
        return Times(micros_of(values), True)
    if values.dtype.kind in "fiub":
        usable = (
            np.float32 if values.dtype == np.float32 else np.int64 if values.dtype.kind != "f" else np.float64
        )
        return np.require(values, usable, ["C_CONTIGUOUS", "ALIGNED"])
    places: dict[str, int] = {}
    texts = values.astype(str) if values.dtype.kind == "S" else values
    codes = [-1 if text is None else places.setdefault(str(text), len(places)) for text in texts.tolist()]
    return Texts(np.array(codes, np.int64), list(places))


class NumpyFrame(Frame):
    """A dict of arrays. NumPy's times are UTC."""

    def __init__(self, data: Mapping[str, ArrayLike]) -> None:
        self.arrays = {str(label): unmasked(values) for label, values in data.items()}
        for label, values in self.arrays.items():
            if values.ndim != 1:
                raise InputError(
                    f"column {label!r} has shape {values.shape}\n  help: give it one value a row"
                )
        self.labels, self.columns = list(self.arrays), list(map(column_of, self.arrays.values()))

    def like(self, rows: Rows) -> dict[str, NDArray[Any]]:
        meters = {} if rows.meters is None else {METER: self.arrays[self.meter_label][rows.meters]}
        return {**meters, "time": rows.micros.view("datetime64[us]"), **rows.columns}
