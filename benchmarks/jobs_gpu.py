"""`--device gpu` beside PyTorch on the same GPU, and beside wattsplit on that machine's CPU.

Our side is the whole command, less the same command on next to nothing, which opens the GPU.
"""

import subprocess
from dataclasses import replace
from functools import cache
from pathlib import Path

from harness import CORES, DAYS, FOLDER, Call, Command, Race, Side, Skip, job, module, wattsplit
from inputs import mains_only, recording
from jobs_models import MODELS, START, Beyond, Setup, beyond, training, with_pytorch

GPU = ("--device", "gpu")
PRECISIONS = ["f32", "bf16"]
# The papers' batches and wattnet's own, each with steps that take a GPU a few seconds.
TRAINING = {
    "wavenilm": replace(MODELS["wavenilm"], batch=50, steps=200),
    "cnn": replace(MODELS["cnn"], steps=500),
    "cnn-1000": replace(MODELS["cnn"], batch=1_000, steps=100),
    "wattnet": replace(MODELS["wattnet"], steps=600),
}
SPLITTING = {
    "wavenilm": replace(MODELS["wavenilm"], batch=50, days=DAYS["decade"]),
    "cnn": replace(MODELS["cnn"], batch=1_000, days=60),
    "wattnet": replace(MODELS["wattnet"], batch=150, days=DAYS["decade"]),
}
PEER_CALLS = 30


@cache
def first_step(name: str) -> Path:
    """A model, which also shows that there is a GPU."""
    command = training(TRAINING[name], Setup(flags=GPU), 1, out := FOLDER / f"gpu-{name}.safetensors")
    done = subprocess.run(list(map(str, command.arguments)), capture_output=True, text=True)
    if done.returncode:
        raise Skip(done.stderr.rpartition("error: ")[2].splitlines()[0])
    return out


def pytorch(path: Path, batch: tuple[int, int], trains: bool) -> dict[str, Side]:
    if not module("torch").cuda.is_available():
        return {}
    work = PEER_CALLS if trains else PEER_CALLS * batch[0] * batch[1]
    modes = {"tf32": (False, False), "bf16": (True, False), "compiled bf16": (True, True)}
    shared = (path, batch, PEER_CALLS, CORES, trains)
    return {
        f"PyTorch {name}": Call(with_pytorch, *shared, *mode, "cuda", work=work)
        for name, mode in modes.items()
    }


@job("gpu/{precision}/train/{name}", precision=PRECISIONS, name=TRAINING)
def train(precision: str, name: str) -> Race:
    model, path, out = TRAINING[name], first_step(name), FOLDER / "out.safetensors"

    def ours(steps: int, *flags: str) -> Beyond:
        small, large = (training(model, Setup(flags=flags), count, out) for count in (1, 1 + steps))
        return beyond(small, large, steps)

    peers = pytorch(path, (model.batch, model.window), trains=True)
    peers["wattsplit on the CPU"] = ours(model.steps // 10)
    return Race(model.steps, "steps", ours(model.steps, *GPU, "--precision", precision), peers)


@job("gpu/{precision}/split/{name}", precision=PRECISIONS, name=SPLITTING)
def split(precision: str, name: str) -> Race:
    model, path = SPLITTING[name], first_step(name)

    def command(days: int, *flags: str) -> Command:
        data = (recording(days), *START) if name == "cnn" else mains_only(Setup().home(days))[:1]
        return wattsplit("split", path, *data, *flags, "-o", FOLDER / "estimate.csv")

    def ours(days: int, *flags: str) -> Beyond:
        return beyond(command(1, *flags), command(days, *flags), (days - 1) * 1_440)

    peers = pytorch(path, (model.batch, model.window), trains=False)
    peers["wattsplit on the CPU"] = ours(model.days // 10)
    return Race(model.days * 1_440, "rows", ours(model.days, *GPU, "--precision", precision), peers)
