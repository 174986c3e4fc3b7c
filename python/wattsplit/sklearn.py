"""The signal images as scikit-learn transformers.

`GramianAngularField`, `MarkovTransitionField` and `RecurrencePlot` take the parameters of pyts's
classes of those names and give the same images, in float32. `SignalImage` draws any of the six.
"""

from __future__ import annotations

import json
import math
from numbers import Integral, Real
from statistics import NormalDist
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from . import _native
from ._images import DEFAULTS, as_frames, draw
from .errors import InputError

Array = NDArray[Any]

__all__ = ["GramianAngularField", "MarkovTransitionField", "RecurrencePlot", "SignalImage"]


def _draw(frames: Array, method: str, **options: object) -> Array:
    return draw(frames, {**DEFAULTS, "methods": [method], **options})


def _require(is_valid: bool, name: str, value: object, valid: str) -> None:
    if not is_valid:
        raise InputError(f"{name} cannot be {value!r}\n  help: give {valid}")


def _samples(name: str, value: Any, width: int) -> int:
    """A number of samples, given as such or as a share of the frame."""
    count = (
        value
        if isinstance(value, Integral)
        else math.ceil(float(value) * width)
        if isinstance(value, Real)
        else 0
    )
    _require(1 <= int(count) <= width, name, value, f"1 to {width} samples, or a share up to 1.0")
    return int(count)


def _averager(width: int, size: int, overlapping: bool) -> Array:
    """The `[size, width]` matrix that averages a frame over `size` stretches."""
    if overlapping:
        length = math.ceil(width / size)
        starts = length * np.arange(size) - np.linspace(0, length * size - width, size).astype(int)
        ends = starts + length
    else:
        edges = np.linspace(0, width, size + 1).astype(int)
        starts, ends = edges[:-1], edges[1:]
    inside = (starts[:, None] <= np.arange(width)) & (np.arange(width) < ends[:, None])
    return np.asarray(inside / inside.sum(1, keepdims=True))


class _Transformer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    flatten: bool
    _takes_two_signals: ClassVar[bool] = False

    def fit(self, X: ArrayLike | None = None, y: object = None) -> _Transformer:
        """Learns nothing: each image depends on its own frame alone."""
        return self

    def transform(self, X: ArrayLike) -> NDArray[np.float32]:
        """From `[N, W]` frames to `[N, size, size]` images, or with `flatten`, `[N, size * size]`."""
        images = self._images(self._checked(X, reset=False)).astype(np.float32, copy=False)
        return images.reshape(len(images), -1) if self.flatten else images

    def _checked(self, X: ArrayLike, reset: bool) -> Array:
        floats = [np.float64, np.float32]
        return np.asarray(validate_data(self, X, reset=reset, dtype=floats, allow_nd=self._takes_two_signals))

    def _images(self, frames: Array) -> Array:
        raise NotImplementedError

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


class GramianAngularField(_Transformer):
    """The cosine of the sum of two samples' angles, or by `method`, the sine of their "difference".

    Each frame is averaged down to `image_size` samples (or that share), in stretches that may be
    `overlapping`, and scaled to `sample_range`. With None for that, it must lie in [-1, 1] already.
    """

    def __init__(
        self,
        image_size: float = 1.0,
        sample_range: tuple[float, float] | None = (-1, 1),
        method: str = "summation",
        overlapping: bool = False,
        flatten: bool = False,
    ) -> None:
        self.image_size, self.sample_range, self.method = image_size, sample_range, method
        self.overlapping, self.flatten = overlapping, flatten

    def _images(self, frames: Array) -> Array:
        is_sum, width = self.method in ("s", "summation"), frames.shape[1]
        _require(
            is_sum or self.method in ("d", "difference"), "method", self.method, "summation or difference"
        )
        if (size := _samples("image_size", self.image_size, width)) < width:
            frames = frames @ _averager(width, size, self.overlapping).T
        if is_sum and self.sample_range == (-1, 1):
            return _draw(frames, "gaf")
        cosines = self._scaled(frames.astype(np.float64))
        if is_sum:
            return _draw(cosines, "gaf", range=(-1, 1))
        # The outer product of two signals is the pq image.
        products = _draw(np.stack([cosines, np.sqrt(np.clip(1 - cosines**2, 0, 1))], axis=2), "pq")
        return np.asarray(products - products.transpose(0, 2, 1))

    def _scaled(self, frames: Array) -> Array:
        if self.sample_range is None:
            _require(abs(frames).max() <= 1, "sample_range", None, "frames within [-1, 1], or a range")
            return frames
        low, high = self.sample_range
        _require(-1 <= low < high <= 1, "sample_range", self.sample_range, "a rising pair within [-1, 1]")
        frames = frames - frames.min(1, keepdims=True)
        spans = frames.max(1, keepdims=True)
        return np.asarray(low + (high - low) * frames / np.where(spans > 0, spans, 1))


class MarkovTransitionField(_Transformer):
    """The chance that a sample in the row's bin is followed by one in the column's.

    The `n_bins` bins are each frame's quantiles, "uniform" over its range, or the "normal"
    distribution's. The image is averaged down to `image_size`, in stretches that may be `overlapping`.
    """

    def __init__(
        self,
        image_size: float = 1.0,
        n_bins: int = 8,
        strategy: str = "quantile",
        overlapping: bool = False,
        flatten: bool = False,
    ) -> None:
        self.image_size, self.n_bins, self.strategy = image_size, n_bins, strategy
        self.overlapping, self.flatten = overlapping, flatten

    def _images(self, frames: Array) -> Array:
        width, bins = frames.shape[1], self.n_bins
        size = _samples("image_size", self.image_size, width)
        _require(isinstance(bins, Integral) and bins >= 2, "n_bins", bins, "2 or more")
        if self.strategy == "uniform":
            edges = np.linspace(frames.min(1), frames.max(1), bins + 1, axis=1)[:, 1:-1]
            states = (frames[:, :, None] > edges[:, None]).sum(2)
            images = _draw(states, "mtf", bins=bins, edges=list(range(bins - 1)))
        elif self.strategy == "normal":
            normal = [NormalDist().inv_cdf(below / bins) for below in range(1, bins)]
            images = _draw(frames, "mtf", bins=bins, edges=normal)
        else:
            _require(self.strategy == "quantile", "strategy", self.strategy, "quantile, uniform or normal")
            images = _draw(frames, "mtf", bins=bins)
        averager = _averager(width, size, self.overlapping).astype(np.float32)
        return images if size == width else averager @ images @ averager.T


class RecurrencePlot(_Transformer):
    """The distance between trajectories of `dimension` samples, `time_delay` apart.

    With a `threshold` it is 1 where they are closer than that: a distance, "point" for the closest
    `percentage` of the pairs, or "distance" for that percentage of the greatest distance.
    """

    def __init__(
        self,
        dimension: float = 1,
        time_delay: float = 1,
        threshold: float | str | None = None,
        percentage: float = 10,
        flatten: bool = False,
    ) -> None:
        self.dimension, self.time_delay, self.threshold = dimension, time_delay, threshold
        self.percentage, self.flatten = percentage, flatten

    def _images(self, frames: Array) -> Array:
        width, threshold = frames.shape[1], self.threshold
        dimension, delay = (
            _samples("dimension", self.dimension, width),
            _samples("time_delay", self.time_delay, width),
        )
        size = width - (dimension - 1) * delay
        _require(size >= 1, "dimension", self.dimension, "a trajectory that fits in a frame")
        _require(0 <= self.percentage <= 100, "percentage", self.percentage, "0 to 100")
        distances = _draw(frames, "rec")
        if dimension > 1:
            squares, starts = np.square(distances, out=distances), range(0, dimension * delay, delay)
            distances = np.sqrt(
                sum(squares[:, start : start + size, start : start + size] for start in starts)
            )
        if threshold is None:
            return distances
        if threshold == "point":
            return np.asarray(
                distances < np.percentile(distances, self.percentage, axis=(1, 2), keepdims=True)
            )
        if threshold == "distance":
            return np.asarray(distances < self.percentage / 100 * distances.max(axis=(1, 2), keepdims=True))
        is_distance = isinstance(threshold, Real) and float(threshold) > 0
        _require(is_distance, "threshold", threshold, "a distance above zero, 'point' or 'distance'")
        return np.asarray(distances < float(threshold))


class SignalImage(_Transformer):
    """One of the six images, with the options of `wattsplit.image`, from `[N, W]` or `[N, W, 2]` frames.

    `fit` takes vi's maxima, and any `fitted_scale`, from the training frames alone.
    """

    _takes_two_signals = True

    def __init__(
        self,
        method: str = "gaf",
        *,
        slow: bool = False,
        threshold: float | None = None,
        phase: bool = False,
        bins: int = 8,
        fitted_scale: bool = False,
        flatten: bool = False,
    ) -> None:
        self.method, self.slow, self.threshold, self.phase = method, slow, threshold, phase
        self.bins, self.fitted_scale, self.flatten = bins, fitted_scale, flatten

    def fit(self, X: ArrayLike, y: object = None) -> SignalImage:  # type: ignore[override]
        """Learns `scale_`."""
        request = {**DEFAULTS, **self.get_params(), "methods": [self.method]}
        (spec,) = json.loads(_native.fit_image(as_frames(self._checked(X, reset=True)), request))
        self.scale_ = {name: spec[name] for name in ("maxima", "range", "edges")}
        return self

    def _images(self, frames: Array) -> Array:
        check_is_fitted(self)
        return _draw(frames, **self.get_params(), **self.scale_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = True
        return tags
