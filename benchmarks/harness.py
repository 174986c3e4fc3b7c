"""What the benchmark's jobs are made of. `run.py` finds them in the files named `jobs_*.py`.

    @job("score/{span}", span=["day", "decade"])
    def score(span: str) -> Race:
        home = simulated(DAYS[span])
        ours = wattsplit("score", home, home)
        return Race(DAYS[span] * 1440, "rows", ours, {"Polars": Call(polars_score, home, home)})

A job returns a `Race`, or a dict of plain measurements. Peers import their libraries inside the
function that prepares them, so that a job needs only its own peers installed.
"""

import importlib.util
import itertools
import multiprocessing
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar
from unittest.mock import patch

BINARY = Path(os.environ.get("WATTSPLIT", Path(__file__).parents[1] / "target/release/wattsplit")).resolve()
CORES = len(os.sched_getaffinity(0))
DAYS = {"day": 1, "month": 30, "year": 365, "decade": 3650}
# Without these glibc hands every large array back to the system, which halves PyTorch's and NumPy's speed.
KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "4000000000"}

_scratch = tempfile.TemporaryDirectory(prefix="wattsplit-benchmark-")
FOLDER = Path(_scratch.name)
"""For inputs and outputs. All jobs of a run share it, and it is removed afterwards."""


class Skip(Exception):
    """Raised, with the reason, by a job that cannot run here."""


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_mb: float


@dataclass
class Command:
    """A program, timed as a whole process. Its standard output is discarded."""

    arguments: list[object]
    env: Mapping[str, str] = field(default_factory=dict)
    stdin: Path = Path(os.devnull)
    work: float | None = None

    def run(self) -> Timing:
        # A child of this process would inherit its peak memory; a child of GNU time does not.
        peak = FOLDER / "peak"
        command = ["time", "--format=%M", f"--output={peak}", *map(str, self.arguments)]
        with self.stdin.open("rb") as stdin:
            began = time.perf_counter()
            done = subprocess.run(
                command, stdin=stdin, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, env=self._env()
            )
            seconds = time.perf_counter() - began
        if done.returncode:
            raise RuntimeError(f"{' '.join(command[3:])} failed:\n{done.stderr.decode()}")
        return Timing(seconds, int(peak.read_text()) * 1024 / 1e6)

    def _env(self) -> dict[str, str]:
        return {**os.environ, **self.env}

    @contextmanager
    def ready(self) -> Iterator[Callable[[], Timing]]:
        yield self.run


class Call:
    """Python code in a process of its own. `prepare(*arguments)` returns the function to time.

    Importing, preparing and a first call to warm up are not timed. `prepare` is a top-level function.
    If the timed function returns a `Popen`, the peak memory is that process's.
    """

    def __init__(
        self,
        prepare: Callable[..., Callable[[], object]],
        *arguments: object,
        env: Mapping[str, str] | None = None,
        work: float | None = None,
    ) -> None:
        self.prepare, self.env, self.work = partial(prepare, *arguments), env or {}, work

    @contextmanager
    def ready(self) -> Iterator[Callable[[], Timing]]:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            with patch.dict(os.environ, {**KEEP_MEMORY, **self.env}):
                process.submit(_prepare, self.prepare).result()
            yield lambda: process.submit(_time_prepared).result()


_prepared: Callable[[], object]


def _prepare(prepare: Callable[[], Callable[[], object]]) -> None:
    global _prepared
    _prepared = prepare()
    _prepared()


def _time_prepared() -> Timing:
    began = time.perf_counter()
    returned = _prepared()
    seconds = time.perf_counter() - began
    process = returned.pid if isinstance(returned, subprocess.Popen) else "self"
    kibibytes = Path(f"/proc/{process}/status").read_text().split("VmHWM:")[1].split()[0]
    return Timing(seconds, int(kibibytes) * 1024 / 1e6)


def _after_a_pause(run: Callable[[], Timing]) -> Timing:
    """The idle threads of BLAS and OpenMP spin for a while, and would take a core from the next side."""
    time.sleep(0.3)
    return run()


Side = Command | Call


@dataclass(frozen=True)
class Result:
    per_second: float
    seconds: float
    peak_mb: float


@dataclass
class Race:
    """One run of a side does `work` of `unit`, unless that side states its own `work`."""

    work: float
    unit: str
    ours: Side
    peers: Mapping[str, Side] = field(default_factory=dict)
    limit: float | None = None
    """The most units a second that the hardware allows."""

    def run(self, rounds: int) -> tuple[Result, dict[str, Result]]:
        """Sides take turns, since a machine's speed drifts, and each keeps its best round."""
        sides = [self.ours, *self.peers.values()]
        with ExitStack() as stack:
            runs = [stack.enter_context(side.ready()) for side in sides]
            timings = [[_after_a_pause(run) for run in runs] for _ in range(rounds)]
        results = []
        for side, own in zip(sides, zip(*timings, strict=True), strict=True):
            seconds = min(timing.seconds for timing in own)
            peak_mb = max(timing.peak_mb for timing in own)
            results.append(Result((side.work or self.work) / seconds, seconds, peak_mb))
        return results[0], dict(zip(self.peers, results[1:], strict=True))


Outcome = Race | Mapping[str, float]
Job = TypeVar("Job", bound=Callable[..., Outcome])
JOBS: dict[str, Callable[[], Outcome]] = {}


def job(name: str, /, **variants: Iterable[Any]) -> Callable[[Job], Job]:
    """Registers a job, once for each combination of the variants, which fill the braces in its name."""

    def register(function: Job) -> Job:
        for values in itertools.product(*variants.values()):
            chosen = dict(zip(variants, values, strict=True))
            JOBS[name.format(**chosen)] = partial(function, **chosen)
        return function

    return register


def held_to(threads: int) -> dict[str, str]:
    """An environment in which wattsplit, Polars and Arrow each use that many."""
    return dict.fromkeys(["RAYON_NUM_THREADS", "POLARS_MAX_THREADS", "OMP_NUM_THREADS"], str(threads))


def wattsplit(*arguments: object, **options: Any) -> Command:
    """Our command line. Call `.run()` on it to make a job's input."""
    return Command([BINARY, *arguments], **options)


@cache
def simulated(days: float, extension: str = "csv", period: str = "60s") -> Path:
    path = FOLDER / f"home-{days:g}d-{period}.{extension}"
    wattsplit("simulate", "--days", days, "--period", period, "-o", path).run()
    return path


def program(name: str) -> str:
    """The path of a program that a job needs."""
    if path := shutil.which(name):
        return path
    raise Skip(f"{name} is not installed")


def module(name: str) -> ModuleType:
    """A Python package that a job needs, such as ours."""
    if importlib.util.find_spec(name):
        return importlib.import_module(name)
    raise Skip(f"the Python package {name} is not installed")


def real_data(relative: str) -> Path:
    """A file or folder under $WATTSPLIT_DATA."""
    if folder := os.environ.get("WATTSPLIT_DATA"):
        return Path(folder, relative)
    raise Skip("WATTSPLIT_DATA is not set")
