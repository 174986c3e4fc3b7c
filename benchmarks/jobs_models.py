"""Training, splitting and streaming with each neural model.

Our side is the whole command: it reads a file, makes features and writes its output. Training is that
less a run of one step, since a real run spreads its reading and closing validation over thousands.
A peer runs only the network, on one ready-made batch, in a process that is already warm.
"""

import os
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from itertools import count
from pathlib import Path

from harness import (
    BINARY,
    CORES,
    DAYS,
    FOLDER,
    Call,
    Command,
    Race,
    Side,
    Timing,
    job,
    module,
    simulated,
    wattsplit,
)
from inputs import crowded, gappy, mains_only, recording
from model_file import ModelFile
from peers_onnx import onnx_runtime, open_vino, quantised

# ONNX Runtime has no such switch, so it stays out of those races.
AVX2 = {
    "WATTSPLIT_SIMD": "avx2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "OV_CPU_MAX_ISA": "AVX2",
}
STREAMED_ROWS = 5_000
START = ("--start", "2024-03-04T00:00:00Z")


@dataclass(frozen=True)
class Model:
    """`window` is the rows that a window has in our own training; a peer's steps are a tenth of ours."""

    flags: tuple[str, ...]
    batch: int
    window: int
    steps: int
    days: int


MODELS = {
    "wavenilm": Model(("--model", "wavenilm"), batch=4, window=1_440, steps=40, days=180),
    "cnn": Model(("--model", "cnn", "--image", "pq"), batch=50, window=1, steps=40, days=4),
    "wattnet": Model(("--model", "wattnet"), batch=8, window=480, steps=200, days=365),
}
ON_ROWS = ["wavenilm", "wattnet"]


@dataclass
class Beyond(Command):
    """A command, less the seconds that it spends whatever its size."""

    fixed: float = 0

    def run(self) -> Timing:
        timing = super().run()
        return replace(timing, seconds=timing.seconds - self.fixed)


def beyond(small: Command, large: Command, work: float | None = None) -> Beyond:
    return Beyond(large.arguments, large.env, work=work, fixed=min(small.run().seconds for _ in range(2)))


@dataclass(frozen=True)
class Setup:
    threads: int = CORES
    avx2: bool = False
    compiled: bool = False
    int8: bool = False
    flags: tuple[str, ...] = ()
    period: int = 60
    reshape: Callable[[Path], Path] = Path
    days: int | None = None

    @property
    def env(self) -> dict[str, str]:
        return AVX2 if self.avx2 else {}

    def ours(self, *arguments: object) -> Command:
        return wattsplit(*arguments, "--threads", self.threads, env=self.env)

    def home(self, days: int) -> Path:
        """As many rows as these days have minutes."""
        return self.reshape(simulated(days * self.period / 60, period=f"{self.period}s"))


# A job's name starts with its set-up. Compiling takes PyTorch minutes, so that is a race of its own.
SETUPS = {
    "": Setup(),
    "one-thread/": Setup(threads=1),
    "avx2/": Setup(avx2=True),
    "compiled/": Setup(compiled=True),
    "int8/": Setup(int8=True),
    "day/": Setup(days=DAYS["day"]),
    "decade/": Setup(days=DAYS["decade"]),
    "odd/width-77/": Setup(flags=("--widths", "77")),
    "odd/width-37/": Setup(flags=("--frame-width", "37")),
    "odd/1-appliance/": Setup(flags=("--appliances", "fridge")),
    "odd/40-appliances/": Setup(reshape=crowded),
    "odd/gaps/": Setup(reshape=gappy),
    "odd/seconds/": Setup(period=1),
}
USUAL = ["", "one-thread/", "avx2/", "compiled/", "odd/1-appliance/"]
OF_ROWS = ["decade/", "odd/width-77/", "odd/40-appliances/", "odd/gaps/", "odd/seconds/"]


@cache
def peaks(avx2: bool) -> dict[str, float]:
    """One core's most operations a second, by precision. Empty where peak.c does not compile."""
    source, built = Path(__file__).with_name("peak.c"), FOLDER / "peak-rates"
    target = "-march=haswell" if avx2 else "-march=native"
    if subprocess.run(["cc", "-O2", target, source, "-o", built]).returncode:
        return {}
    lines = subprocess.check_output([built], text=True).splitlines()
    return {name: float(rate) for name, rate in map(str.split, lines)}


def limit(setup: Setup, precision: str, operations: float) -> float | None:
    rates = peaks(setup.avx2)
    return rates.get(precision, rates["f32"]) * setup.threads / operations if rates else None


def training(model: Model, setup: Setup, steps: int, out: Path) -> Command:
    if "cnn" in model.flags:
        data = [recording(1), *START, "--labels", recording(1).with_suffix(".labels.csv")]
    else:
        data = [setup.home(setup.days or DAYS["month"])]
    return setup.ours(
        "train", *data, *model.flags, *setup.flags, "--batch", model.batch, "--steps", steps, "-o", out
    )


@cache
def trained(name: str, setup: Setup) -> Path:
    """Trained long enough that its default precision is chosen as a user's would be."""
    out = FOLDER / f"{name}-{abs(hash(setup))}.safetensors"
    training(MODELS[name], setup, 2 * MODELS[name].steps, out).run()
    return out


def model_for(name: str, setup: Setup) -> Path:
    return trained(name, Setup(flags=setup.flags, period=setup.period, reshape=setup.reshape))


def exported(model: Path, *flags: str) -> Path:
    out = model.with_suffix(f".{len(flags)}.onnx")
    wattsplit("export", model, *flags, "-o", out).run()
    return out


def with_pytorch(*arguments: object) -> Callable[[], None]:
    return module("peers_torch").prepare(*arguments)  # type: ignore[no-any-return]


def pytorch(name: str, path: Path, setup: Setup, trains: bool) -> dict[str, Side]:
    model, mode = MODELS[name], "PyTorch compiled" if setup.compiled else "PyTorch"
    calls = model.steps // 10
    work = calls if trains else calls * model.batch * model.window
    shared = (path, (model.batch, model.window), calls, setup.threads, trains)
    return {
        f"{mode} {precision}": Call(
            with_pytorch, *shared, precision == "bf16", setup.compiled, env=setup.env, work=work
        )
        for precision in (["f32"] if setup.avx2 else ["f32", "bf16"])
    }


def runtimes(path: Path, rows: int, calls: int, setup: Setup) -> dict[str, Side]:
    def peer(prepare: Callable[..., Callable[[], None]], file: Path, *precision: str) -> Call:
        return Call(prepare, file, rows, calls, setup.threads, *precision, env=setup.env, work=rows * calls)

    if setup.int8:
        return {
            "ONNX Runtime int8": peer(onnx_runtime, quantised(path, rows, True)),
            "ONNX Runtime dynamic int8": peer(onnx_runtime, quantised(path, rows, False)),
            "OpenVINO int8, f32": peer(open_vino, quantised(path, rows, True), "f32"),
            "OpenVINO int8, bf16": peer(open_vino, quantised(path, rows, True), "bf16"),
        }
    peers: dict[str, Side] = {"OpenVINO f32": peer(open_vino, path, "f32")}
    if not setup.avx2:
        peers |= {
            "OpenVINO bf16": peer(open_vino, path, "bf16"),
            "ONNX Runtime f32": peer(onnx_runtime, path),
        }
    return peers


def split_peers(name: str, path: Path, setup: Setup) -> dict[str, Side]:
    model = MODELS[name]
    peers = {} if setup.int8 else pytorch(name, path, setup, trains=False)
    if not setup.compiled:
        peers |= runtimes(exported(path), model.batch * model.window, model.steps // 10, setup)
    return peers


@job("{prefix}train/{name}", prefix=["odd/width-37/"], name=["cnn"])
@job("{prefix}train/{name}", prefix=OF_ROWS, name=ON_ROWS)
@job("{prefix}train/{name}", prefix=USUAL, name=MODELS)
def train(prefix: str, name: str) -> Race:
    model, setup, path = MODELS[name], SETUPS[prefix], FOLDER / "first-step.safetensors"
    whole = training(model, setup, 1 + model.steps, FOLDER / "out.safetensors")
    ours = beyond(training(model, setup, 1, path), whole)
    file = ModelFile(path)
    # The backward pass has two products for each one of the forward pass.
    most = limit(setup, file.card["training"]["precision"], 3 * file.operations * model.batch * model.window)
    return Race(model.steps, "steps", ours, pytorch(name, path, setup, trains=True), most)


@job("{prefix}split/{name}", prefix=["odd/width-37/"], name=["cnn"])
@job("{prefix}split/{name}", prefix=OF_ROWS, name=ON_ROWS)
@job("{prefix}split/{name}", prefix=[*USUAL, "int8/", "day/"], name=MODELS)
def split(prefix: str, name: str) -> Race:
    setup = SETUPS[prefix]
    path, days = model_for(name, setup), setup.days or MODELS[name].days
    data, rows = (recording(days), days * 1_440) if name == "cnn" else mains_only(setup.home(days))
    file, flags = ModelFile(path), START if name == "cnn" else ()
    # Against int8 peers neither side is held to its score. wattnet is too narrow to gain by int8.
    forced = ("--precision", "int8") if setup.int8 and name != "wattnet" else ()
    ours = setup.ours("split", path, data, *flags, *forced, "-o", FOLDER / "estimate.csv")
    most = limit(setup, "int8" if forced else file.card["precision"], file.operations)
    return Race(rows, "rows", ours, split_peers(name, path, setup), most)


@job("scaling/{task}/{name}", task=["train", "split"], name=MODELS)
def scaling(task: str, name: str) -> Race:
    """All threads against one."""
    race, alone = ({"train": train, "split": split}[task](prefix, name) for prefix in ("", "one-thread/"))
    return replace(race, peers={"one thread": alone.ours})


def through_pipes(path: Path, rows: int) -> Callable[[], subprocess.Popen[bytes]]:
    """Each row is sent only when the last has been answered. Both processes share one core."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])
    command = [str(BINARY), "stream", str(path), "--threads", "1", "--quiet"]
    process = subprocess.Popen(command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert process.stdin and process.stdout
    send, receive, minutes = process.stdin.write, process.stdout.read, count(28_500_000)

    def send_row(minute: int) -> None:
        send(b"%d,%d,120,900,3.9\n" % (60 * minute, 300 + minute * 37 % 500))

    # The first row is answered with the second, which shows the meter's cadence.
    send(b"time,mains.p,mains.q,mains.s,mains.i\n")
    send_row(next(minutes))
    send_row(next(minutes))
    for _ in ("header", "first row", "second row"):
        assert process.stdout.readline(), "the stream has ended"

    def run() -> subprocess.Popen[bytes]:
        for _, minute in zip(range(rows), minutes, strict=False):
            send_row(minute)
            while not (answer := receive(4_096)).rstrip()[-1:].isdigit():
                assert answer, "the stream has ended"
        return process

    return run


def pushed(path: Path, rows: int) -> Callable[[], None]:
    stream, minutes = module("wattsplit").load(path).stream(), count(28_500_000)

    def run() -> None:
        for _, minute in zip(range(rows), minutes, strict=False):
            stream.push(60 * minute, p=300.0 + minute * 37 % 500, q=120.0, s=900.0, i=3.9)

    return run


@job("python/{prefix}stream/{name}", prefix=["", "int8/"], name=ON_ROWS, side=[pushed])
@job("{prefix}stream/{name}", prefix=["", "int8/", "avx2/"], name=ON_ROWS, side=[through_pipes])
def stream(prefix: str, name: str, side: Callable[..., Callable[[], object]]) -> Race:
    """One row at a time, on one thread."""
    setup = replace(SETUPS[prefix], threads=1)
    path = model_for(name, setup)
    peers = runtimes(exported(path, "--step"), 1, STREAMED_ROWS // 5, setup)
    return Race(STREAMED_ROWS, "rows", Call(side, path, STREAMED_ROWS, env=setup.env), peers)


def split_in_memory(path: Path, data: Path) -> Callable[[], object]:
    model, table = module("wattsplit").load(path), module("wattsplit").read(data)
    return lambda: model.split(table)


@job("python/split/{name}", name=ON_ROWS)
def split_from_python(name: str) -> Race:
    path, (data, rows) = model_for(name, Setup()), mains_only(Setup().home(MODELS[name].days))
    return Race(rows, "rows", Call(split_in_memory, path, data), split_peers(name, path, Setup()))
