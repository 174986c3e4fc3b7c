from collections.abc import Mapping, Sequence
from datetime import datetime
from os import PathLike
from typing import Any, Generic, TypeAlias, TypeVar, final

import numpy as np
from numpy.typing import NDArray

_T = TypeVar("_T")
_Path: TypeAlias = str | PathLike[str]
_Parts: TypeAlias = tuple[NDArray[np.int64], dict[str, NDArray[np.float32]]]
_Source: TypeAlias = Table | tuple[list[str], list[Any]] | list[_Path]
_Models: TypeAlias = Model | dict[str, Model] | _Path

__all__ = [
    "Job",
    "Model",
    "Stream",
    "Table",
    "VERSION",
    "check_output",
    "check_training",
    "columns",
    "draw",
    "find_meter_column",
    "fit_image",
    "flags",
    "inspect",
    "read",
    "report",
    "run_cli",
    "score",
    "simulate",
    "split",
    "train",
    "write",
]

VERSION: str

@final
class Job(Generic[_T]):
    def wait(self, seconds: float) -> tuple[_T, list[str]] | None: ...
    def standing(self) -> tuple[float, int, float | None]: ...
    def stop(self) -> None: ...

@final
class Table:
    def __new__(
        cls, times: NDArray[np.int64], columns: list[tuple[str, NDArray[np.float32]]], period: str | None
    ) -> Table: ...
    @property
    def period(self) -> int: ...
    def views(self) -> _Parts: ...

@final
class Model:
    @staticmethod
    def load(path: _Path) -> Model: ...
    @staticmethod
    def from_bytes(bytes: bytes) -> Model: ...
    def save(self, path: _Path) -> None: ...
    def export(self, path: _Path, step: bool) -> None: ...
    def serialise(self) -> bytes: ...
    def card(self) -> str: ...
    @property
    def period(self) -> int: ...
    @property
    def uses_clock(self) -> bool: ...

@final
class Stream:
    """One meter's live estimates. `Model.stream` makes one."""

    def __new__(cls, model: Model, flags: list[str]) -> Stream: ...
    @property
    def dropped(self) -> int:
        """The number of readings that were late, repeated, misdated or garbled."""

    @property
    def notes(self) -> list[str]:
        """Descriptions of the readings that were not used, and of why estimates are paused, if they are."""

    def push(
        self, time: datetime | np.datetime64 | str | float, /, **readings: float | None
    ) -> list[dict[str, Any]]:
        """Takes a reading, as in `push(time, p=434.0, q=115.0)`, and returns the rows that are now known."""

    def flush(self) -> list[dict[str, Any]]:
        """Returns the rows that are still held back. A later reading starts a new segment."""

def flags(of: str) -> dict[str, bool]: ...
def run_cli(arguments: list[str]) -> int: ...
def read(source: _Source, flags: list[str], frame_width: int | None) -> Job[Table]: ...
def find_meter_column(labels: Sequence[str], flags: list[str]) -> int | None: ...
def check_output(output: _Path, inputs: Sequence[_Path]) -> None: ...
def write(table: Table, path: _Path) -> Job[object]: ...
def inspect(paths: list[_Path], flags: list[str]) -> Job[str]: ...
def score(estimate: _Source, truth: _Source, flags: list[str]) -> Job[str]: ...
def report(
    estimate: _Source, truth: _Source | None, out: _Path, page: Mapping[str, object], flags: list[str]
) -> Job[object]: ...
def simulate(days: float, quantities: Sequence[str], flags: list[str]) -> Job[Table]: ...
def train(sources: list[_Source], flags: list[str], earlier: Model | None) -> Job[tuple[Model, str, str]]: ...
def check_training(flags: list[str], earlier: Model | None) -> None: ...
def split(models: _Models, source: _Source, flags: list[str]) -> Job[Any]: ...
def columns(models: _Models, flags: list[str]) -> list[str]: ...
def fit_image(frames: NDArray[np.float32], request: Mapping[str, object]) -> str: ...
def draw(frames: NDArray[np.float32], request: Mapping[str, object]) -> tuple[NDArray[np.float32], int]: ...
