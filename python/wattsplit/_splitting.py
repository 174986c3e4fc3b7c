"""Turning what the native half estimated into the kind of table that went in."""

from __future__ import annotations

from collections.abc import Callable
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._frames.base import Frame, Rows, as_datetimes, unmasked
from ._jobs import OnProgress, log_warning, result
from ._options import SplitOptions, flags
from ._table import Data, Table, source_of, wrap
from .errors import InputError

if TYPE_CHECKING:
    from ._model import Model

OnBadMeter = Callable[[str, InputError], object]
_MOST_WARNINGS = 20


def split_data(
    models: _native._Models,
    data: Data,
    progress: OnProgress | None,
    on_bad_meter: OnBadMeter | None,
    options: SplitOptions,
) -> Any:
    source, frame = source_of(data, options)
    job = _native.split(models, source, flags("split", options))
    estimate = result(job, options.get("quiet", False), "splitting", progress)
    if not isinstance(estimate, list):
        return frame.like(_rows(estimate)) if frame else wrap(estimate)
    meters = _without_bad_meters(estimate, on_bad_meter)
    return _long_table(meters, frame) if frame else {meter: wrap(table) for meter, table in meters.items()}


def _rows(estimate: tuple[_native._Parts, str]) -> Rows:
    (micros, columns), zone = estimate
    return Rows(micros, columns, zone)


def _without_bad_meters(outcomes: list[tuple[str, Any]], on_bad_meter: OnBadMeter | None) -> dict[str, Any]:
    bad = [(meter, InputError(fault)) for meter, fault in outcomes if isinstance(fault, str)]
    if len(bad) == len(outcomes):
        raise InputError(
            "no meter could be split" + "".join(f"; meter {m!r}: {error}" for m, error in bad[:1])
        )
    for count, (meter, error) in enumerate(bad):
        if on_bad_meter:
            on_bad_meter(meter, error)
        elif count < _MOST_WARNINGS:
            log_warning("warning: left out meter %r: %s", meter, error)
    if len(bad) > _MOST_WARNINGS and not on_bad_meter:
        log_warning(
            "warning: left out %d of %d meters; on_bad_meter= is told of each", len(bad), len(outcomes)
        )
    return {meter: rows for meter, rows in outcomes if not isinstance(rows, str)}


def _long_table(meters: dict[str, Any], frame: Frame) -> Any:
    parts = list(map(_rows, meters.values()))
    sources = np.repeat(frame.rows_of(meters), [len(part.micros) for part in parts])
    columns = {name: np.concatenate([part.columns[name] for part in parts]) for name in parts[0].columns}
    return frame.like(Rows(np.concatenate([part.micros for part in parts]), columns, parts[0].zone, sources))


def split_array(
    model: Model,
    readings: NDArray[Any],
    time: ArrayLike | None,
    progress: OnProgress | None,
    options: SplitOptions,
) -> NDArray[np.float32]:
    inputs = model.inputs
    if readings.shape[1:] != (len(inputs),) and (readings.ndim, len(inputs)) != (1, 1):
        remedy = f"give it the columns {', '.join(inputs)}"
        raise InputError(f"the array's shape is {readings.shape}\n  help: {remedy}")
    if options.get("totals") or options.get("uncertainty") or options.get("from_") or options.get("until"):
        raise InputError(
            "a plain array only gives each row's estimates\n  help: give a dict of arrays instead"
        )
    if time is None and model._native.uses_clock:
        raise InputError("the model reads the time of day\n  help: give each row's datetime64 as time=")
    readings = unmasked(readings).reshape(len(readings), len(inputs)).astype(np.float32, copy=False)
    in_step = np.datetime64(0, "us") + np.timedelta64(model.period) * np.arange(len(readings))
    times = in_step if time is None else as_datetimes(time)
    columns = dict(zip(inputs, readings.T, strict=True))
    # A dict goes through the reader, which removes spikes and stuck runs as it does for a file.
    data: Data = {"time": times, **columns}
    if any(name.startswith("extra.current_") for name in inputs):
        # The samples of a waveform are not meter readings.
        data = Table(times, columns, model.period)
    estimate = split_data(model._native, data, progress, None, options)
    names = estimate.columns if isinstance(estimate, Table) else list(estimate)[1:]
    values = np.stack([estimate[name] for name in names[: len(model.appliances)]], axis=1)

    read_indices = np.flatnonzero(np.isfinite(readings).any(axis=1))
    interval_starts = _find_interval_starts(times[read_indices], model.period)
    has_estimate = np.isin(interval_starts, estimate["time"])
    estimate_indices = np.searchsorted(estimate["time"], interval_starts[has_estimate])
    split = np.full((len(times), values.shape[1]), np.nan, np.float32)
    split[read_indices[has_estimate]] = values[estimate_indices]
    return split


def _find_interval_starts(times: NDArray[np.datetime64], period: timedelta) -> NDArray[np.datetime64]:
    """Returns the start of the interval that resampling to `period` assigns to each of `times`."""
    starts = Table(times, {"mains.p": np.zeros(len(times), np.float32)}, period).time
    if len(times) == len(starts):
        # Jitter can put a reading just before its interval.
        return starts[np.argsort(np.argsort(times, kind="stable"), kind="stable")]
    middles = starts + np.timedelta64(period) / 2
    return starts[np.searchsorted(middles[:-1] + np.diff(middles) / 2, times, side="right")]
