"""Keyword arguments are the command line's flags: `time_limit="60s"` is `--time-limit 60s`."""

from __future__ import annotations

import difflib
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date, timedelta
from functools import cache
from numbers import Real
from typing import Literal, TypeAlias, TypedDict

import numpy as np

from . import _native

Path: TypeAlias = str | os.PathLike[str]
Duration: TypeAlias = str | timedelta | np.timedelta64
Moment: TypeAlias = str | date | np.datetime64


class ReadOptions(TypedDict, total=False):
    """The options of everything that takes data. `wattsplit help convert` describes them."""

    period: Duration | float | None
    from_: Moment | None
    until: Moment | None
    timezone: str | None
    threads: int | None
    seed: int
    quiet: bool
    mains: str
    column: Mapping[str, str]
    unit: str | Mapping[str, str]
    kind: str | Mapping[str, str]
    drop: Sequence[str]
    only: bool
    time_column: Sequence[str]
    series_column: str
    header: Sequence[str]
    day_first: bool
    month_first: bool
    decimal: Literal["point", "comma"]
    stamp: Literal["start", "end"]
    house: int
    meter: str | int
    mapping: Path
    start: Moment
    scale: tuple[float, float]
    calibration: Path
    channels: tuple[int, int]
    sample_rate: int


class SplitOptions(ReadOptions, total=False):
    """`wattsplit help split` describes them."""

    precision: Literal["f32", "bf16", "int8"] | None
    uncertainty: bool
    totals: Literal["day", "month"] | None
    separate_homes: bool
    device: Literal["cpu", "gpu"]


class TrainOptions(ReadOptions, total=False):
    """`wattsplit help train` describes them."""

    model: Literal["wattnet", "wavenilm", "cnn", "sshmm"]
    appliances: Sequence[str]
    inputs: Sequence[str]
    target: Literal["p", "q", "s", "i"]
    max_gap: Duration
    lookahead: Duration
    denoised: bool
    time_limit: Duration | float | None
    steps: int | None
    epochs: int | None
    batch: int
    learning_rate: float
    precision: Literal["f32", "bf16"] | None
    device: Literal["cpu", "gpu"]
    widths: Sequence[int]
    depth: int
    members: int
    image: Sequence[str]
    frame_width: int
    threshold: float
    phase: bool
    bins: int
    fitted_scale: bool
    square_kernels: bool
    no_augmentation: bool
    labels: Path
    separate_homes: bool


def _keyword(flag: str) -> str:
    return "from_" if flag == "from" else flag.replace("-", "_")


@cache
def keywords(command: str) -> dict[str, tuple[str, bool]]:
    """For each keyword of `read`, `train` or `split`, its flag and whether that can be repeated."""
    return {_keyword(flag): (flag, repeats) for flag, repeats in _native.flags(command).items()}


def flags(command: str, options: Mapping[str, object]) -> list[str]:
    return [flag for keyword, value in options.items() for flag in _flags_of(command, keyword, value)]


def _flags_of(command: str, keyword: str, value: object) -> Iterator[str]:
    known = keywords(command)
    if keyword not in known:
        near = "".join(f"; did you mean {name!r}?" for name in difflib.get_close_matches(keyword, known, 1))
        raise TypeError(f"unexpected keyword argument {keyword!r}{near}")
    flag, repeats = known[keyword]
    if value is None or isinstance(value, bool | np.bool_):
        yield from [f"--{flag}"] if value else []
    elif (
        keyword in ("period", "time_limit")
        and isinstance(value, Real)
        and not isinstance(value, np.timedelta64)
    ):
        yield f"--{flag}={float(value) * 1e6:.0f}us"
    elif isinstance(value, Mapping):
        yield from (f"--{flag}={name}={spelled(item)}" for name, item in value.items())
    elif isinstance(value, Iterable) and not isinstance(value, str):
        items = [spelled(item) for item in value]
        yield from (f"--{flag}={item}" for item in (items if repeats else [",".join(items)]))
    else:
        yield f"--{flag}={spelled(value)}"


def spelled(value: object) -> str:
    if isinstance(value, timedelta | np.timedelta64):
        return f"{np.timedelta64(value).astype('timedelta64[us]').astype(np.int64)}us"
    if isinstance(value, np.datetime64):
        return f"{value.astype('datetime64[us]')}Z"
    if isinstance(value, date):
        return value.isoformat()
    return os.fsdecode(value) if isinstance(value, os.PathLike) else str(value)


# A flag, and the value that follows it in a message, if that cannot be a word of the sentence.
_FLAG = re.compile(
    r"""(?<![^\s'(])--([a-z][a-z-]*)(?: <[^>]*>| (".*?"|[\w.]*[\d/=][\w/=]*|cnn|cpu|UTC|k?Wh?\b|p(?=,)))?"""
)


def as_keywords(message: str) -> str:
    """A message of the command line, with its flags spelled as in Python. Quoted commands stay."""

    def spell(match: re.Match[str]) -> str:
        keyword, value = _keyword(match[1]), match[2]
        if keyword not in keywords("train") and keyword not in keywords("split"):
            return match[0]
        if value and "=" in value:
            return "{}={{{!r}: {!r}}}".format(keyword, *value.strip('"').split("=", 1))
        is_literal = not value or value.startswith('"') or value.isdigit()
        return f"{keyword}={value or ''}" if is_literal else f"{keyword}={value!r}"

    parts = message.split("`")
    parts[::2] = (_FLAG.sub(spell, part) for part in parts[::2])
    return "`".join(parts)
