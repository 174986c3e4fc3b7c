"""Training."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

from . import _native
from ._jobs import OnProgress, result
from ._model import Model, as_model
from ._options import Path, TrainOptions, flags
from ._table import Data, get_input_paths, paths_of, source_of
from .errors import InputError, Interrupted

if TYPE_CHECKING:
    from typing_extensions import Unpack


def train(
    data: Data,
    *,
    continue_from: Model | Path | None = None,
    progress: OnProgress | None = None,
    **options: Unpack[TrainOptions],
) -> Model:
    """Learns the appliances from the mains and their own meters.

    `data` is a table, a data frame or files; a list of tables or frames is that many homes. The
    options are the flags of `wattsplit train`, as in `train(table, model="wavenilm",
    appliances=["fridge"], time_limit="60s")`. `continue_from` goes on from an earlier model.

    Progress is shown on standard error unless `quiet=True`, or else given to `progress` ten times a
    second. Ctrl-C raises `Interrupted`, which holds the best model so far.
    """
    if continue_from is not None and options.get("model"):
        raise InputError("a model that is continued keeps its kind\n  help: leave model= out")
    homes = data if isinstance(data, list | tuple) and paths_of(data) is None else [data]
    earlier = None if continue_from is None else as_model(continue_from)
    sources = [source_of(home, options)[0] for home in homes]
    training_paths = tuple(path for home in homes for path in get_input_paths(home, options))

    def create_model(native: _native.Model, summary: str, history: str) -> Model:
        model = Model(native, summary, json.loads(history))
        model._input_paths = earlier._input_paths if earlier else ()
        model._training_paths = training_paths + (earlier._training_paths if earlier else ())
        return model

    job = _native.train(sources, flags("train", options), earlier._native if earlier else None)
    quiet = options.get("quiet", False)
    try:
        return create_model(*result(job, quiet, "training", progress))
    except KeyboardInterrupt:
        _, steps, _ = job.standing()
        if not steps:
            raise
        raise Interrupted(create_model(*result(job, quiet))) from None
