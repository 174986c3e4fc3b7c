"""Splitting fleets: meter-years of minutes a second, and the memory that it takes."""

import os
from functools import cache
from pathlib import Path

from harness import FOLDER, Race, job, simulated, wattsplit

DAYS = 7


@cache
def fleet_model() -> Path:
    """The default model on active power. Its speed does not depend on how long it was trained."""
    path = FOLDER / "fleet.safetensors"
    wattsplit("train", simulated(DAYS), "--inputs", "p", "--steps", 10, "-o", path).run()
    return path


@cache
def fleet(meters: int, layout: str) -> Path:
    """The mains of one simulated week under many ids, in a Parquet file each or in one long table."""
    path = FOLDER / f"fleet-{meters}"
    if layout == "table":
        wattsplit("convert", fleet(meters, "folder"), "-o", path.with_suffix(".parquet")).run()
        return path.with_suffix(".parquet")
    path.mkdir()
    first = path / "meter-0.parquet"
    wattsplit("convert", simulated(DAYS), "--only", "--drop", "mains.q,mains.s,mains.i", "-o", first).run()
    for meter in range(1, meters):
        os.link(first, path / f"meter-{meter}.parquet")
    return path


@job(
    "fleet/{layout}/{meters}/{output}",
    layout=["folder", "table"],
    meters=[100, 1000],
    output=["totals", "samples"],
)
def split(layout: str, meters: int, output: str) -> Race:
    flags = ["--totals", "day"] if output == "totals" else []
    command = wattsplit("split", fleet_model(), fleet(meters, layout), *flags, "-o", FOLDER / "split.parquet")
    return Race(meters * DAYS / 365, "meter-years", command)
