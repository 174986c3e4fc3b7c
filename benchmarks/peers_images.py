"""The six images in batched float32 NumPy, and in pyts where it has them."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float32]


def outer(rows: Array, columns: Array) -> Array:
    return np.asarray(np.einsum("ni,nj->nij", rows, columns))


def vi(current: Array, voltage: Array) -> Array:
    count, width = current.shape
    rows, columns = (((s / abs(s).max() + 1) * (width / 2)).astype(np.int32) for s in (current, voltage))
    images = np.zeros((count, width, width), np.float32)
    images[np.arange(count)[:, None], rows.clip(max=width - 1), columns.clip(max=width - 1)] = 1
    return images


def dfia(current: Array, voltage: Array) -> Array:
    rows, columns = (np.fft.fftshift(abs(np.fft.fft(s, norm="forward")), 1) for s in (current, voltage))
    return outer(rows.astype(np.float32, copy=False), columns.astype(np.float32, copy=False))


def rec(current: Array, _: Array) -> Array:
    differences = current[:, :, None] - current[:, None]
    return np.abs(differences, out=differences)


def gaf(current: Array, _: Array) -> Array:
    cosine = current - current.min(1, keepdims=True)
    cosine = 2 * cosine / cosine.max(1, keepdims=True) - 1
    sine = np.sqrt(np.maximum(1 - cosine**2, 0))
    return np.asarray(np.stack([cosine, sine], 2) @ np.stack([cosine, -sine], 1))


def mtf(current: Array, _: Array) -> Array:
    edges = np.sort(current)[:, np.arange(1, 8) * (current.shape[1] - 1) // 8]
    states = np.eye(8, dtype=np.float32)[(current[:, None] > edges[:, :, None]).sum(1)]
    counts = states[:, :-1].transpose(0, 2, 1) @ states[:, 1:]
    chances = counts / np.maximum(counts.sum(2, keepdims=True), 1)
    return np.asarray(states @ chances @ np.ascontiguousarray(states.transpose(0, 2, 1)))


NUMPY: dict[str, Callable[[Array, Array], Array]] = {
    "vi": vi,
    "pq": outer,
    "dfia": dfia,
    "rec": rec,
    "gaf": gaf,
    "mtf": mtf,
}
PYTS = {"rec": "RecurrencePlot", "gaf": "GramianAngularField", "mtf": "MarkovTransitionField"}


def random_frames(count: int, width: int) -> Array:
    """Voltage and current, as [frame, sample, 2]."""
    return np.random.default_rng(0).standard_normal((count, width, 2), np.float32)


def with_numpy(method: str, count: int, width: int, batch: int) -> Callable[[], None]:
    voltage, current = random_frames(count, width).transpose(2, 0, 1).copy()

    def draw() -> None:
        for first in range(0, count, batch):
            NUMPY[method](current[first : first + batch], voltage[first : first + batch])

    return draw


def with_pyts(method: str, count: int, width: int) -> Callable[[], object]:
    import pyts.image

    current = random_frames(count, width)[..., 1].copy()
    return lambda: getattr(pyts.image, PYTS[method])().transform(current)


def between_files(method: str, frames: Path, out: Path) -> Callable[[], None]:
    def draw() -> None:
        voltage, current = np.load(frames).transpose(2, 0, 1).copy()
        with out.open("wb") as file:
            np.save(file, NUMPY[method](current, voltage))
            os.fdatasync(file)

    return draw
