"""Reading each kind of file, and converting the plain table."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from file_kinds import KINDS, saved
from harness import CORES, DAYS, FOLDER, Call, Race, held_to, job, module, simulated, wattsplit

# Lines are moved this far from their place, as when a logger flushes late.
DISORDER = 1_000
# A sheet cannot hold ten years of minutes, and takes minutes to write for one.
SPANS = {kind: ["day", "month"] if kind == "xlsx" else ["day", "year", "decade"] for kind in KINDS}
FILES = [f"{span}/{kind}" for kind, spans in SPANS.items() for span in spans]


def with_peer(kind: str, peer: str, path: Path) -> Callable[[], object]:
    return partial(KINDS[kind].peers[peer], path)


def with_wattsplit(path: Path) -> Callable[[], object]:
    return partial(module("wattsplit").read, path)


@job("read/{file}", file=FILES, is_cold=[True])
@job("python/read/{file}", file=FILES)
@job("one-thread/python/read/{file}", file=["year/csv", "year/parquet"], threads=[1])
def read(file: str, is_cold: bool = False, threads: int = CORES) -> Race:
    """The peers only parse, in a warm process. A cold `inspect` also surveys the table."""
    span, kind = file.split("/")
    path, env = saved(DAYS[span], kind), held_to(threads)
    ours = wattsplit("inspect", path, "--json") if is_cold else Call(with_wattsplit, path, env=env)
    peers = {peer: Call(with_peer, kind, peer, path, env=env) for peer in KINDS[kind].peers}
    return Race(DAYS[span] * 1440, "rows", ours, peers)


def nearly_sorted(gigabytes: float) -> tuple[Path, int]:
    """A simulated year of minutes again and again, under later years, and its rows."""
    header, *lines = simulated(DAYS["year"]).read_bytes().splitlines(keepends=True)
    lines = [line for line in lines if line[4:10] != b"-02-29" and line[:4] == lines[0][:4]]
    for row in range(0, len(lines) - DISORDER, 7 * DISORDER):
        lines[row], lines[row + DISORDER] = lines[row + DISORDER], lines[row]
    year, path, rows = b"\n" + b"".join(lines).rstrip(), FOLDER / "large.csv", 0
    with path.open("wb") as file:
        file.write(header.rstrip())
        while file.tell() < gigabytes * 1e9:
            file.write(year.replace(year[:5], b"\n%d" % (2000 + rows // len(lines))))
            rows += len(lines)
    return path, rows


@job("convert/{gigabytes}GB", gigabytes=[0.5, 5])
def convert(gigabytes: float) -> dict[str, float]:
    path, rows = nearly_sorted(gigabytes)
    out = FOLDER / "large.parquet"
    timing = wattsplit("convert", path, "-o", out).run()
    path.unlink()
    out.unlink()
    return {"rows": rows, "seconds": timing.seconds, "peak_mb": timing.peak_mb}
