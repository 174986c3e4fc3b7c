"""Everything that needs no model."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from . import _native
from ._jobs import result
from ._options import Duration, Moment, Path, ReadOptions, flags
from ._table import Data, Table, get_input_paths, paths_of, source_of, wrap

if TYPE_CHECKING:
    from typing_extensions import Unpack


def read(data: Data, *, frame_width: int | None = None, **options: Unpack[ReadOptions]) -> Table:
    """Reads anything that the command line reads, or a data frame, into one table.

    The options are the flags of `wattsplit convert`, as in `read("export.csv", mains="import - export",
    unit="kW", timezone="Europe/Amsterdam", from_="2024-03-01")`. For a recording of voltage and
    current, `frame_width` adds each row's mean cycle in that many samples.
    """
    job = _native.read(source_of(data, options)[0], flags("read", options), frame_width)
    return wrap(result(job, options.get("quiet", False)), get_input_paths(data, options))


def inspect(paths: Path | Sequence[Path], **options: Unpack[ReadOptions]) -> dict[str, Any]:
    """How files are understood and what is wrong with them, as `wattsplit inspect --json` gives it."""
    if (files := paths_of(paths)) is None:
        raise TypeError("inspect takes the paths of files")
    return dict(json.loads(result(_native.inspect(files, flags("read", options)))))


def score(estimate: Data, truth: Data, **options: Unpack[ReadOptions]) -> dict[str, Any]:
    """Compares the two on the times and appliances that they share, as `wattsplit score --json` does.

    The result has `accuracy` (a fraction), `mae`, `sae` and `rows`, and under `appliances` each one's
    `accuracy`, `mae`, `sae`, `rmse`, `f1` and `threshold`. An undefined score is None. Options that
    describe columns apply to the truth.
    """
    job = _native.score(source_of(estimate)[0], source_of(truth, options)[0], flags("read", options))
    return dict(json.loads(result(job, options.get("quiet", False))))


def report(
    estimate: Data,
    truth: Data | None = None,
    *,
    out: Path,
    title: str | None = None,
    tariff: str | float | None = None,
    currency: str = "",
    **options: Unpack[ReadOptions],
) -> None:
    """Writes the report page to `out`. `tariff` is a price, or rules such as "0.30, 23:00-07:00=0.18".

    Days and hours are in `timezone`, or else in the zone of `mapping`, or else in UTC. Options that
    describe columns apply to `truth`, or to `estimate` if there is no truth.
    """
    _native.check_output(out, get_input_paths(estimate, options) + get_input_paths(truth))
    estimate_source = source_of(estimate, options if truth is None else None)[0]
    truth_source = None if truth is None else source_of(truth, options)[0]
    page = {"title": title, "tariff": None if tariff is None else str(tariff), "currency": currency}
    job = _native.report(estimate_source, truth_source, out, page, flags("read", options))
    result(job, options.get("quiet", False))


def simulate(
    days: float = 30,
    *,
    seed: int = 0,
    period: Duration | float | None = None,
    from_: Moment | None = None,
    quantities: Sequence[str] = ("p",),
) -> Table:
    """A simulated home with six metered appliances, whose columns have these `quantities`."""
    options = flags("read", {"seed": seed, "period": period, "from_": from_})
    return wrap(result(_native.simulate(days, list(quantities), options)))
