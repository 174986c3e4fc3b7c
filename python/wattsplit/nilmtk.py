"""The models as disaggregators that `nilmtk.api.API` can drive. It needs pandas, but not NILMTK.

API({..., "methods": {"wattnet": WattNet({"time_limit": "60s"}), "sshmm": SSHMM({})}})
"""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, ClassVar
from urllib.parse import unquote
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from . import _native
from ._frames.base import as_datetimes
from ._jobs import log_warning
from ._model import Model, load
from ._options import Path, flags
from ._table import Table
from ._training import train
from .errors import InputError

__all__ = ["CNN", "SSHMM", "Disaggregator", "WattNet", "WaveNILM"]

Appliances = Iterable[tuple[Hashable, Sequence[pd.DataFrame]]]
_QUANTITIES = {
    "power active": "p",
    "power reactive": "q",
    "power apparent": "s",
    "current": "i",
    "voltage": "v",
}
# What NILMTK's own disaggregators call our options.
_SYNONYMS = {"n_epochs": "epochs", "batch_size": "batch", "pretrained_model_path": "load_model_path"}
# nilmtk-contrib's window and normalisation. Here the architecture and the training data determine them.
_IGNORED_PARAMETERS = {"sequence_length", "mains_mean", "mains_std", "appliance_params"}
_MODEL_FILE_NAME = "model.safetensors"


def _quantities(frame: pd.DataFrame) -> dict[str, pd.Series[Any]]:
    """A frame's columns by quantity. If it names none, its first is active power."""
    found: dict[str, pd.Series[Any]] = {}
    for label, values in frame.items():
        words = [word for word in label if isinstance(word, str) and word] if isinstance(label, tuple) else []
        if quantity := _QUANTITIES.get(" ".join(words[:2] if words[:1] == ["power"] else words[:1])):
            found.setdefault(quantity, values)
    return found or {"p": frame.iloc[:, 0]}


def _floats(values: pd.Series[Any]) -> NDArray[np.float32]:
    return values.to_numpy(np.float32, na_value=np.nan)


def _column(appliance: Hashable) -> str:
    """A name that the table takes for an appliance, and that `unquote` turns back."""
    reserved = r"[.%]|^(?=(mains|other|time|meter_id|extra)$)."
    return re.sub(reserved, lambda found: f"%{ord(found[0]):02X}", str(appliance))


def _find_model_column(appliance: Hashable, model: Model) -> str:
    """Returns the model's name for `appliance`. The command line writes `heat pump` as `heat_pump`."""
    for column in (_column(appliance), re.sub(r"\W+", "_", str(appliance).lower())):
        if column in model.appliances:
            return column
    hint = f"choose appliances among {', '.join(map(unquote, model.appliances))}"
    raise InputError(f"the model has no appliance {appliance!r}\n  help: {hint}")


def _resolve_model_file(path: Path) -> Path:
    return os.path.join(path, _MODEL_FILE_NAME) if os.path.isdir(path) else path


def _times(frame: pd.DataFrame, zone: str) -> NDArray[np.datetime64]:
    """UTC times, moved so that a model with the clock of `zone` sees the frame's own time of day."""
    index = frame.index
    if not isinstance(index, pd.DatetimeIndex):
        raise InputError("a frame's index holds no times\n  help: give frames as NILMTK's load() yields them")
    first = index[0].to_pydatetime(warn=False)
    own, wanted = first.utcoffset(), first.replace(tzinfo=ZoneInfo(zone)).utcoffset()
    shift = np.timedelta64(own or 0, "us") - np.timedelta64(wanted or 0, "us")
    return as_datetimes(index) + shift


class Disaggregator:
    """Takes one dict: the options of `wattsplit.train`, and these of NILMTK's conventions.

    `n_epochs` and `batch_size` are `epochs` and `batch`. `load_model_path` starts from a model file, and
    the API then skips training. `save_model_path` is written after training. With `chunk_wise_training`,
    chunks are gathered, at four bytes a reading, and learned together when the model is first needed.

    `appliances` also selects the columns of the estimates. With `n_epochs` 0, a loaded model is not trained.
    `verbose` is the opposite of `quiet`. `sequence_length`, `mains_mean`, `mains_std` and
    `appliance_params` are accepted and have no effect.
    """

    MODEL_NAME: str
    _kind: ClassVar[str]

    def __init__(self, params: Mapping[str, Any] | None = None) -> None:
        given = {name.replace("-", "_"): value for name, value in (params or {}).items()}
        self.options = {
            _SYNONYMS.get(name, name): value
            for name, value in given.items()
            if name not in _IGNORED_PARAMETERS
        }
        if "verbose" in self.options:
            self.options.setdefault("quiet", not self.options.pop("verbose"))
        self._skips_training = self.options.get("epochs") == 0
        if self._skips_training:
            del self.options["epochs"]
        selection = self.options.get("appliances")
        selection = selection.split(",") if isinstance(selection, str) else selection
        self._selected_appliances: list[Hashable] = [] if selection is None else list(selection)
        if self._selected_appliances:
            self.options["appliances"] = list(map(_column, self._selected_appliances))
        self.chunk_wise_training = bool(self.options.pop("chunk_wise_training", False))
        self.load_model_path = self.options.pop("load_model_path", None)
        self.save_model_path = self.options.pop("save_model_path", None)
        # A bad option should fail before the data is loaded.
        _native.check_training(flags("train", {**self.options, "model": self._kind}), None)
        self._names: dict[str, Hashable] = {}
        self._reset(load(_resolve_model_file(self.load_model_path)) if self.load_model_path else None)

    def _reset(self, loaded: Model | None) -> None:
        self._loaded = self._model = loaded
        self._homes: list[list[tuple[NDArray[np.datetime64], dict[str, NDArray[np.float32]]]]] = []
        self._seen: set[bytes] = set()
        self._fitted_columns: set[str] = set()
        card = loaded.card if loaded else {}
        self._zone: str | None = card.get("timezone", self.options.get("timezone"))
        self._target: str | None = card.get("target", self.options.get("target"))
        self._inputs: list[str] = card.get("inputs", [])

    @property
    def model(self) -> Model:
        """The `wattsplit.Model`, trained on everything that `partial_fit` was given."""
        if self._model is None:
            if not self._homes:
                alternative = "set n_epochs above 0" if self._skips_training else "give partial_fit some rows"
                raise InputError(f"there is no model yet\n  help: {alternative}, or call load_model")
            start = {"continue_from": self._loaded} if self._loaded else {"model": self._kind}
            options: dict[str, Any] = {
                **self.options,
                **start,
                "timezone": self._zone,
                "target": self._target,
            }
            self._model = train(list(map(_joined, self._homes)), **options)
            if self.save_model_path:
                self._model.save(_resolve_model_file(self.save_model_path))
        return self._model

    def partial_fit(
        self,
        train_mains: Sequence[pd.DataFrame],
        train_appliances: Appliances,
        current_epoch: int | None = None,
        **load_kwargs: object,
    ) -> None:
        """Takes a frame of mains for each home, and for each appliance its name and a frame for each home.

        Rows from an earlier call are not added again, so `current_epoch` has no effect. Neither has
        `load_kwargs`, because the frames are already loaded.
        """
        appliances = list(train_appliances)
        for name, frames in appliances:
            self._names[_column(name)] = name
            self._fitted_columns.add(_column(name))
            if len(frames) != len(train_mains):
                cause = f"{name} has {len(frames)} frames, and the mains {len(train_mains)}"
                raise InputError(f"{cause}\n  help: give every appliance one frame for each home")
        for home, frame in enumerate(train_mains):
            meters = {name: frames[home] for name, frames in appliances if not frames[home].empty}
            if meters and not frame.empty and not self._skips_training:
                self._add(frame, meters, may_continue=self.chunk_wise_training and len(train_mains) == 1)
        if not self.chunk_wise_training:
            _ = self.model

    def _add(self, mains: pd.DataFrame, meters: Mapping[Hashable, pd.DataFrame], may_continue: bool) -> None:
        own_zone = str(getattr(mains.index, "tz", None))
        self._zone = self._zone or (own_zone if own_zone in available_timezones() else "UTC")
        self._inputs = self._inputs or [f"mains.{quantity}" for quantity in _quantities(mains)]
        times, columns = _times(mains, self._zone), _mains(mains, self._inputs)
        for name, frame in meters.items():
            quantities = _quantities(frame[~frame.index.duplicated()].reindex(mains.index))
            self._target = self._target or ("p" if "p" in quantities else next(iter(quantities)))
            values = quantities.get(self._target, next(iter(quantities.values())))
            columns[f"{_column(name)}.{self._target}"] = _floats(values)
        content = b"".join(
            [repr(list(columns)).encode(), *(part.tobytes() for part in (times, *columns.values()))]
        )
        if (digest := hashlib.sha256(content).digest()) in self._seen:
            return
        self._seen.add(digest)
        if not (may_continue and self._homes and self._homes[-1][-1][0][-1] <= times[0]):
            self._homes.append([])
        self._homes[-1].append((times, columns))
        self._model = None

    def disaggregate_chunk(self, test_mains: Sequence[pd.DataFrame]) -> list[pd.DataFrame]:
        """For each frame, one with the same index and a column of finite values for each appliance.

        A row without an estimate repeats the previous one up to the model's gap limit, and is 0 beyond it.
        """
        return [self._disaggregate(frame) for frame in test_mains]

    def _select_columns(self, model: Model) -> dict[Hashable, str]:
        """Maps each appliance to estimate to its name in `model`.

        `nilmtk.api.API` raises `KeyError` for a column that is not in its experiment.
        """
        if self._selected_appliances:
            return {name: _find_model_column(name, model) for name in self._selected_appliances}
        if self._skips_training and self._fitted_columns:
            fitted_names = [name for column, name in self._names.items() if column in self._fitted_columns]
            return {name: _find_model_column(name, model) for name in fitted_names}
        columns = [column for column in model.appliances if column in self._fitted_columns]
        return {self._names.get(column, unquote(column)): column for column in columns or model.appliances}

    def _disaggregate(self, mains: pd.DataFrame) -> pd.DataFrame:
        model = self.model
        selection = self._select_columns(model)
        names = pd.Index(list(selection), tupleize_cols=False)
        values = np.zeros((len(mains), len(names)), np.float32)
        columns = {} if mains.empty else _mains(mains, model.inputs)
        if any(np.isfinite(column).any() for column in columns.values()):
            if missing := [name for name in model.inputs if name not in columns]:
                remedy = "train on what every meter has, with the option inputs"
                raise InputError(f"the model reads {missing[0]}, which the mains lacks\n  help: {remedy}")
            readings = np.stack([columns[name] for name in model.inputs], axis=1)
            options: dict[str, Any] = {
                name: self.options.get(name) for name in ("precision", "threads", "quiet")
            }
            times = _times(mains, model.card["timezone"])
            values = model.split(readings, time=times, **options)
            values = _forward_fill(values, times, np.timedelta64(model.card["max_gap"], "us"))
            values = values[:, list(map(model.appliances.index, selection.values()))]
        # NILMTK's metrics reject NaN. Zero gives the energy of the command line, which omits these rows.
        if missing_count := np.isnan(values).any(axis=1).sum():
            log_warning("note: %d rows have no estimate, and are 0 for every appliance", missing_count)
        return pd.DataFrame(np.nan_to_num(values), mains.index, names)

    def save_model(self, folder_name: Path) -> None:
        """Writes `model.safetensors`, which the command line reads too, in the directory `folder_name`.

        An existing file, or a path that ends in `.safetensors`, is taken as the model file itself.
        """
        model = self.model
        if not os.path.isfile(folder_name) and not os.fspath(folder_name).endswith(".safetensors"):
            os.makedirs(folder_name, exist_ok=True)
        model.save(_resolve_model_file(folder_name))

    def load_model(self, folder_name: Path) -> None:
        """Reads the directory of `save_model`, or a model file. A later `partial_fit` continues from it."""
        self._reset(load(_resolve_model_file(folder_name)))


def _forward_fill(
    values: NDArray[np.float32], times: NDArray[np.datetime64], max_gap: np.timedelta64
) -> NDArray[np.float32]:
    """Fills each row of NaN with the previous estimate, if that is at most `max_gap` old."""
    rows = np.arange(len(values))
    source_rows = np.maximum.accumulate(np.where(np.isnan(values).any(axis=1), 0, rows))
    return values[np.where(times - times[source_rows] <= max_gap, source_rows, rows)]


def _mains(frame: pd.DataFrame, inputs: Sequence[str]) -> dict[str, NDArray[np.float32]]:
    """Data sets differ in having active or apparent power, and NILMTK's models take one for the other."""
    columns = {f"mains.{quantity}": _floats(values) for quantity, values in _quantities(frame).items()}
    for wanted, other in [("mains.p", "mains.s"), ("mains.s", "mains.p")]:
        if wanted in inputs and wanted not in columns and other in columns:
            log_warning("note: the mains has no %s, so its %s stands in", wanted, other)
            columns[wanted] = columns[other]
    return columns


def _joined(chunks: Sequence[tuple[NDArray[np.datetime64], dict[str, NDArray[np.float32]]]]) -> Table:
    names = dict.fromkeys(name for _, columns in chunks for name in columns)
    whole = {
        name: np.concatenate(
            [columns.get(name, np.full(len(times), np.nan, np.float32)) for times, columns in chunks]
        )
        for name in names
    }
    return Table(np.concatenate([times for times, _ in chunks]), whole)


class WattNet(Disaggregator):
    """wattsplit's default model. `Disaggregator` describes the parameters."""

    MODEL_NAME, _kind = "wattnet", "wattnet"


class WaveNILM(Disaggregator):
    """The causal network of Harell, Makonin and Bajić (2019)."""

    MODEL_NAME, _kind = "WaveNILM", "wavenilm"


class CNN(Disaggregator):
    """The network on signal images of Schirmer and Mporas (2022), as in `CNN({"image": "rec"})`."""

    MODEL_NAME, _kind = "CNN", "cnn"


class SSHMM(Disaggregator):
    """The sparse super-state hidden Markov model."""

    MODEL_NAME, _kind = "SSHMM", "sshmm"
