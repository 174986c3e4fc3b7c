"""The Python package against the same work in Rust, and on Spark. `image/*` has its images.

pip install '.[spark]' && cargo build --release -p wattsplit-python --example same_work
"""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from harness import BINARY, CORES, DAYS, FOLDER, Call, Race, Skip, job, module, program, simulated
from jobs_fleet import DAYS as FLEET_DAYS
from jobs_fleet import fleet, fleet_model

SAME_WORK = BINARY.with_name("examples") / "same_work"


def in_rust(*arguments: object) -> Callable[[], None]:
    process = subprocess.Popen(
        [SAME_WORK, *map(str, arguments)], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    )

    def run() -> None:
        assert process.stdin and process.stdout
        process.stdin.write(b"\n")
        if not process.stdout.readline():
            raise RuntimeError("same_work failed")

    return run


def in_python(task: str, path: Path, model_file: Path, calls: int, kind: str) -> Callable[[], None]:
    wattsplit = module("wattsplit")
    table, model = wattsplit.read(path), wattsplit.load(model_file)
    home = table if kind == "table" else getattr(table, f"to_{kind}")()
    estimate = model.split(home)
    readings = list(zip((table.time.astype("int64") // 10**6).tolist(), table["mains"].tolist(), strict=True))

    def stream() -> None:
        push = model.stream().push
        for second, watts in readings:
            push(second, p=watts)

    work: Callable[[], object] = {
        "read": lambda: wattsplit.read(path),
        "train": lambda: wattsplit.train(home, steps=100, quiet=True),
        "split": lambda: model.split(home),
        "score": lambda: wattsplit.score(estimate, home),
        "stream": stream,
    }[task]

    def run() -> None:
        for _ in range(calls):
            work()

    return run


@job(
    "python/{task}/{span}/{kind}",
    task=["split"],
    span=["day", "year"],
    kind=["table", "pandas", "polars", "arrow"],
)
@job("python/{task}/{span}/{kind}", task=["train"], span=["month"], kind=["table", "pandas"])
@job("python/{task}/{span}/{kind}", task=["score"], span=["year"], kind=["table", "pandas"])
@job("python/{task}/{span}", task=["read"], span=["year"])
@job("python/{task}/{span}", task=["stream"], span=["day"])
def call(task: str, span: str, kind: str = "table") -> Race:
    """Rust always has its own table, so a data frame's conversion counts against Python."""
    module("wattsplit")
    if not SAME_WORK.is_file():
        raise Skip("run `cargo build --release -p wattsplit-python --example same_work`")
    calls = 1 if task == "train" or (task, span) == ("split", "year") else 100 if task == "split" else 10
    arguments = (task, simulated(DAYS[span]), fleet_model(), calls)
    return Race(calls, "calls", Call(in_python, *arguments, kind), {"Rust": Call(in_rust, *arguments)})


def peak_mb(root: int, command: bytes) -> float:
    """The most memory that any process under `root` with this in its command line has held."""
    process = Path(f"/proc/{root}")
    children = [int(pid) for task in process.glob("task/*/children") for pid in task.read_text().split()]
    own = 0.0
    if command in (process / "cmdline").read_bytes():
        own = int((process / "status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6
    return max([own, *(peak_mb(child, command) for child in children)])


@job("spark/{meters}/{output}", meters=[100, 1000], output=["totals", "samples"])
def on_spark(meters: int, output: str) -> dict[str, float]:
    """`fleet/table/*` on an executor of 1 GB for each core, once, after 20 meters have warmed them up."""
    program("java")
    home, sql, ours = Path(module("pyspark").__path__[0]), module("pyspark.sql"), module("wattsplit.spark")
    os.environ.update(
        SPARK_HOME=str(home),
        SPARK_SCALA_VERSION="2.13",
        SPARK_LOCAL_IP="127.0.0.1",
        PYSPARK_PYTHON=sys.executable,
    )
    settings = {"spark.ui.enabled": False, "spark.ui.showConsoleProgress": False, "spark.log.level": "ERROR"}
    inputs = [fleet(count, "table") for count in (20, meters)]
    with (
        sql.SparkSession.builder.master(f"local-cluster[{CORES},1,1024]")
        .config(map=settings)
        .getOrCreate() as spark
    ):
        for path in inputs:
            began = time.perf_counter()
            estimate = ours.split(
                spark.read.parquet(str(path)), fleet_model(), totals="day" if output == "totals" else None
            )
            estimate.write.parquet(str(FOLDER / "spark"), mode="overwrite")
            seconds = time.perf_counter() - began
        return {
            "meter-years/s": meters * FLEET_DAYS / 365 / seconds,
            "seconds": seconds,
            "executor_MB": peak_mb(os.getpid(), b"CoarseGrainedExecutorBackend"),
            "Python_worker_MB": peak_mb(os.getpid(), b"pyspark.daemon"),
        }
