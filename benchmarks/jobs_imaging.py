"""The six images, waveform files and the simulator."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from harness import CORES, DAYS, FOLDER, Call, Race, job, module, wattsplit
from peers_images import NUMPY, PYTS, between_files, random_frames, with_numpy, with_pyts

FRAMES, BATCH = 40_000, 2_000
RATE, HOUR = 16_000, 3_600


def with_wattsplit(method: str, width: int) -> Callable[[], None]:
    image, frames = module("wattsplit").image, random_frames(FRAMES, width)
    frames = frames[..., 1].copy() if method in PYTS else frames

    def draw() -> None:
        for first in range(0, FRAMES, BATCH):
            image(frames[first : first + BATCH], method)

    return draw


@job("image/{method}", method=NUMPY)
@job("one-thread/image/{method}", method=NUMPY, threads=[1])
@job("odd/image-{width}/{method}", method=NUMPY, width=[13, 101])
def in_memory(method: str, width: int = 55, threads: int = CORES) -> Race:
    """From Python. NumPy may also work in small batches, which stay in the cache."""
    ours = Call(with_wattsplit, method, width, env={"RAYON_NUM_THREADS": str(threads)})
    peers = {f"NumPy, {n} at a time": Call(with_numpy, method, FRAMES, width, n) for n in (64, 256, BATCH)}
    if method in PYTS:
        peers["pyts"] = Call(with_pyts, method, BATCH, width, work=BATCH)
    return Race(FRAMES, "images", ours, peers)


@job("image-file/{method}", method=NUMPY)
def on_disk(method: str) -> Race:
    """From file to file, synced to the disk, which takes most of the time."""
    frames, out = FOLDER / "frames.npy", FOLDER / "images.npy"
    np.save(frames, random_frames(FRAMES, 55))
    ours = wattsplit("image", frames, "--method", method, "-o", out)
    return Race(FRAMES, "images", ours, {"NumPy": Call(between_files, method, frames, FOLDER / "peer.npy")})


def write_hour_of_flac(path: Path) -> None:
    """As UK-DALE records: 24 bits, with noise in the lowest, and a mains that is a little slow."""
    import soundfile

    angle = 2 * np.pi * 49.95 * np.arange(20 * RATE) / RATE
    clean = np.stack([0.8 * np.sin(angle), 0.1 * np.sin(angle - 0.4) + 0.03 * np.sin(3 * angle)], 1)
    block = clean + np.random.default_rng(0).normal(0, 2e-4, clean.shape)
    with soundfile.SoundFile(path, "w", RATE, 2, "PCM_24") as file:
        for _ in range(HOUR // 20):
            file.write(block)


@job("waveforms/flac-hour")
def flac_hour() -> Race:
    """The figure is how many times faster than real time."""
    path = FOLDER / "hour.flac"
    write_hour_of_flac(path)
    ours = wattsplit("convert", path, "--scale", "400,100", "-o", FOLDER / "hour.csv")
    return Race(HOUR, "s", ours)


@job("simulate/{span}", span=["decade"])
def simulate(span: str) -> Race:
    return Race(
        DAYS[span] * 1440, "rows", wattsplit("simulate", "--days", DAYS[span], "-o", FOLDER / "out.csv")
    )
