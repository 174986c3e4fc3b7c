"""Scoring an estimate, and its report. The Python side reads the same files as the command."""

from collections.abc import Callable
from pathlib import Path

from harness import CORES, DAYS, FOLDER, Call, Race, held_to, job, module, simulated, wattsplit

SPANS = ["day", "year", "decade"]
TARIFF, ZONE = "0.30, 23:00-07:00=0.18", "Europe/Amsterdam"


def polars_score(estimate: Path, truth: Path) -> Callable[[], object]:
    import polars as pl

    header = pl.read_csv(truth, n_rows=1, infer_schema=False).columns
    names = [name for name in header[1:] if not name.startswith("mains")]

    def scores(name: str) -> pl.Expr:
        guess, true = pl.col(name), pl.col(f"{name}_right")
        threshold = (true.filter(true > 20).mean() / 4).clip(15)
        on, is_on, error = guess > threshold, true > threshold, guess - true
        return pl.struct(
            accuracy=1 - error.abs().sum() / (2 * true.abs().sum()),
            mae=error.abs().mean(),
            sae=error.sum().abs() / true.sum(),
            rmse=(error**2).mean().sqrt(),
            f1=2 * (on & is_on).sum() / (on.sum() + is_on.sum()),
        ).alias(name)

    types = {"time": pl.Datetime("us", "UTC"), **dict.fromkeys(names, pl.Float32())}
    tables = [pl.scan_csv(path, schema_overrides=types, infer_schema=False) for path in (estimate, truth)]
    return tables[0].join(tables[1], on="time").select(map(scores, names)).collect


def python_score(estimate: Path, truth: Path) -> Callable[[], object]:
    return lambda: module("wattsplit").score(estimate, truth)


@job("score/{span}", span=SPANS)
@job("python/score/{span}/csv", span=SPANS, in_python=[True])
@job("one-thread/score/{span}", span=["year"], threads=[1])
def score(span: str, in_python: bool = False, threads: int = CORES) -> Race:
    truth, estimate, env = simulated(DAYS[span]), FOLDER / "another-home.csv", held_to(threads)
    wattsplit("simulate", "--days", DAYS[span], "--seed", 1, "-o", estimate).run()
    command = wattsplit("score", estimate, truth, "--json", "--threads", threads)
    ours = Call(python_score, estimate, truth) if in_python else command
    return Race(DAYS[span] * 1_440, "rows", ours, {"Polars": Call(polars_score, estimate, truth, env=env)})


def python_report(home: Path, out: Path) -> Callable[[], object]:
    return lambda: module("wattsplit").report(home, home, out=out, tariff=TARIFF, timezone=ZONE)


@job("report/{span}", span=SPANS)
@job("python/report/{span}", span=SPANS, in_python=[True])
@job("one-thread/report/{span}", span=["year"], threads=[1])
def report(span: str, in_python: bool = False, threads: int = CORES) -> Race:
    """Six appliances, with their truth and a time-of-use tariff."""
    home, out = simulated(DAYS[span]), FOLDER / "report.html"
    flags = ["--tariff", TARIFF, "--timezone", ZONE, "--threads", threads, "-o", out]
    ours = Call(python_report, home, out) if in_python else wattsplit("report", home, home, *flags)
    return Race(DAYS[span] * 1_440, "rows", ours)
