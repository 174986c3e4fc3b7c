"""The six signal images."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._frames.base import unmasked
from .errors import InputError


def image(
    frames: ArrayLike,
    method: str | Sequence[str],
    *,
    slow: bool = False,
    threshold: float | None = None,
    phase: bool = False,
    bins: int = 8,
    fitted_scale: bool = False,
    threads: int | None = None,
) -> NDArray[np.float32]:
    """Draws each frame as an image: "vi", "pq", "dfia", "rec", "gaf" or "mtf".

    `frames` is `[N, W]` of one signal, or `[N, W, 2]` of voltage then current (with `slow`, P then Q).
    One-signal methods use the current, or P. The result is float32 `[N, W, W]`, or
    `[N, channels, W, W]` for a list of methods or with `phase`.

    `threshold` makes rec 1 where two samples are closer than that. `phase` adds dfia's phase. `bins`
    are mtf's. `fitted_scale` scales gaf and mtf by all the frames instead of by each.
    """
    methods = method.split(",") if isinstance(method, str) else list(method)
    options = {"threshold": threshold, "phase": phase, "bins": bins, "fitted_scale": fitted_scale}
    return draw(frames, {**DEFAULTS, **options, "methods": methods, "slow": slow, "threads": threads})


DEFAULTS = {**(image.__kwdefaults__ or {}), "maxima": None, "range": None, "edges": None}


def as_frames(frames: ArrayLike) -> NDArray[np.float32]:
    """As `[N, W, signals]`."""
    array = np.require(unmasked(frames), np.float32, ["C_CONTIGUOUS", "ALIGNED"])
    shaped = np.atleast_3d(array)
    if array.ndim == 0 or shaped.shape[2:] not in [(1,), (2,)]:
        raise InputError(f"the frames' shape is {array.shape}\n  help: give them as [N, W] or [N, W, 2]")
    return shaped


def draw(frames: ArrayLike, request: Mapping[str, object]) -> NDArray[np.float32]:
    shaped = as_frames(frames)
    images, channels = _native.draw(shaped, request)
    count, width, _ = shaped.shape
    return images.reshape((count, width, width) if channels == 1 else (count, channels, width, width))
