"""A trained model."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._jobs import OnProgress
from ._options import Path, SplitOptions, flags
from ._splitting import OnBadMeter, split_array, split_data
from ._table import Data, Table, get_input_paths

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Model:
    """What `train` and `load` return. It never changes, so threads can share it, and it pickles."""

    _input_paths: tuple[str, ...] = ()
    """The file that it was loaded from, which only `save` may replace."""
    _training_paths: tuple[str, ...] = ()
    """The files and directories of the training data, which neither `save` nor `export` replaces."""

    def __init__(
        self, native: _native.Model, summary: str = "", history: Sequence[dict[str, Any]] = ()
    ) -> None:
        self._native = native
        self.summary = summary
        """Each appliance's validation score, as `wattsplit train` prints it. Empty after `load`."""
        self.history = list(history)
        """Each validation's `step`, `epoch`, `seconds`, `accuracy`, `mae`. Empty after `load`."""

    @property
    def card(self) -> dict[str, Any]:
        """The model file's description: `kind`, `inputs`, `target`, `training`, `validation` and more."""
        return dict(json.loads(self._native.card()))

    @property
    def appliances(self) -> list[str]:
        """What it estimates."""
        return [appliance["name"] for appliance in self.card["appliances"]]

    @property
    def inputs(self) -> list[str]:
        """The columns that it reads."""
        return list(self.card["inputs"])

    @property
    def period(self) -> timedelta:
        """The spacing of its rows."""
        return timedelta(microseconds=self._native.period)

    @overload
    def split(
        self, data: Table, *, progress: OnProgress | None = None, **options: Unpack[SplitOptions]
    ) -> Table: ...
    @overload
    def split(
        self,
        data: Data,
        *,
        time: ArrayLike | None = None,
        progress: OnProgress | None = None,
        on_bad_meter: OnBadMeter | None = None,
        **options: Unpack[SplitOptions],
    ) -> Any: ...
    def split(
        self,
        data: Data,
        *,
        time: ArrayLike | None = None,
        progress: OnProgress | None = None,
        on_bad_meter: OnBadMeter | None = None,
        **options: Unpack[SplitOptions],
    ) -> Any:
        """Estimates each appliance from the mains alone, in every interval that has a reading.

        The result has the time, a column for each appliance, and `other`. It is the kind of table that
        went in, or a `Table` for files. The options are the flags of `wattsplit split`, such as
        `precision="f32"`, `uncertainty=True` and `totals="day"`. For fleets, see `wattsplit.split`.

        A plain array, `[T]` or `[T, inputs]`, gives `[T, appliances]`. Its rows are a period apart,
        or at the datetime64 `time`, which a model that reads the clock needs. A row without an
        estimate, such as a spike or a row of a stuck or expired input, is NaN.
        """
        if isinstance(data, np.ndarray) and not data.dtype.names:
            return split_array(self, data, time, progress, options)
        if time is not None:
            raise TypeError("time is for a plain array; name a table's time with time_column")
        return split(self, data, progress=progress, on_bad_meter=on_bad_meter, **options)

    def stream(
        self,
        *,
        precision: Literal["f32", "bf16", "int8"] | None = None,
        uncertainty: bool = False,
        timezone: str | None = None,
    ) -> _native.Stream:
        """Starts one meter's live estimates. Times without a zone are in `timezone`, or the model's."""
        options = {"precision": precision, "uncertainty": uncertainty, "timezone": timezone}
        return _native.Stream(self._native, flags("split", options))

    def save(self, path: Path) -> None:
        """Writes the safetensors file that the command line reads. It ends up complete or untouched.

        Raises `InputError` if `path` is write-protected, or is a file that the model was trained on.
        """
        _native.check_output(path, self._training_paths)
        self._native.save(path)

    def export(self, path: Path, *, step: bool = False) -> None:
        """Writes an ONNX graph from raw readings to watts, for many rows or for one `step` with a state."""
        _native.check_output(path, self._input_paths + self._training_paths)
        self._native.export(path, step)

    def __bytes__(self) -> bytes:
        """The contents of its file."""
        return self._native.serialise()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_native": bytes(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _native=_native.Model.from_bytes(state["_native"]))

    def __repr__(self) -> str:
        card = self.card
        reads = ", ".join(card["inputs"]) if len(card["inputs"]) <= 8 else f"{len(card['inputs'])} inputs"
        writes = ", ".join(self.appliances)
        return f"<wattsplit.Model: {card['kind']}, {reads} every {card['period']} -> {writes}>"


def load(source: Path | bytes | bytearray) -> Model:
    """Reads a model file, or what `bytes(model)` gave. Nothing in it is executed."""
    if isinstance(source, bytes | bytearray):
        return Model(_native.Model.from_bytes(bytes(source)))
    model = Model(_native.Model.load(source))
    model._input_paths = get_input_paths(source)
    return model


def as_model(model: Model | Path) -> Model:
    return model if isinstance(model, Model) else load(model)


def native_models(models: Model | Path | Mapping[Any, Model | Path]) -> _native._Models:
    if isinstance(models, Mapping):
        return {str(meter): as_model(model)._native for meter, model in models.items()}
    return models._native if isinstance(models, Model) else models


def _list_model_files(models: Model | Path | Mapping[Any, Model | Path]) -> tuple[str, ...]:
    if isinstance(models, Mapping):
        return tuple(path for model in models.values() for path in _list_model_files(model))
    if isinstance(models, Model):
        return models._input_paths
    if os.path.isdir(models):
        names = [name for name in os.listdir(models) if name.lower().endswith(".safetensors")]
        return get_input_paths([os.path.join(models, name) for name in names])
    return get_input_paths(models)


def split(
    models: Model | Path | Mapping[Any, Model | Path],
    data: Data,
    *,
    progress: OnProgress | None = None,
    on_bad_meter: OnBadMeter | None = None,
    **options: Unpack[SplitOptions],
) -> Any:
    """`Model.split` with one model, a dict of one for each meter, or a folder of METER_ID.safetensors.

    A data frame with a column `meter_id` is a fleet, and comes back as one long frame. A fleet in
    files gives a dict of a `Table` for each meter. A bad meter is left out and logged, or its id and
    error are given to `on_bad_meter`. It is an error if all are bad.
    """
    estimate = split_data(native_models(models), data, progress, on_bad_meter, options)
    input_paths = get_input_paths(data, options) + _list_model_files(models)
    for table in estimate.values() if isinstance(estimate, dict) else [estimate]:
        if isinstance(table, Table):
            table._input_paths = input_paths
            table._is_estimate = not options.get("totals")
    return estimate
