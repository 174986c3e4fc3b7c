"""Simulated homes in other shapes."""

from functools import cache
from pathlib import Path

from harness import FOLDER, wattsplit


@cache
def recording(days: int) -> Path:
    """Waveforms with a frame for each minute of these days, and their labels beside them."""
    path = FOLDER / f"recording-{days}d.wav"
    wattsplit("simulate", "--days", days, "-o", path).run()
    return path


@cache
def mains_only(home: Path) -> tuple[Path, int]:
    """What a user has to split, and its rows."""
    lines = home.read_bytes().splitlines()
    # The simulator writes the time and the mains before the appliances.
    kept = 1 + lines[0].count(b",mains.")
    path = home.with_suffix(".mains.csv")
    path.write_bytes(b"".join(b",".join(line.split(b",", kept)[:kept]) + b"\n" for line in lines))
    return path, len(lines) - 1


@cache
def crowded(home: Path) -> Path:
    """Forty appliances: the home's own, and smaller copies of them that run at other times."""
    import polars as pl

    table = pl.read_csv(home, infer_schema_length=None)
    own = [name for name in table.columns[1:] if not name.startswith("mains")]
    copies = {
        f"copy_{n}": pl.col(own[n % len(own)]).shift(97 * n, fill_value=0) / 4 for n in range(len(own), 40)
    }
    table = table.with_columns(pl.col("mains.p") + pl.sum_horizontal(copies.values()), **copies)
    table.write_csv(path := home.with_suffix(".crowded.csv"), float_precision=2)
    return path


@cache
def gappy(home: Path) -> Path:
    """Two rows in every twenty are lost, and so is one half hour in every ten hours."""
    header, *lines = home.read_text().splitlines(keepends=True)
    kept = (line for row, line in enumerate(lines) if row % 20 < 18 and row % 600 < 570)
    (path := home.with_suffix(".gappy.csv")).write_text(header + "".join(kept))
    return path
