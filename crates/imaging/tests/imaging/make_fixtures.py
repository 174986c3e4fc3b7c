"""Write fixtures.json from pyts, SciPy and plain NumPy: `python make_fixtures.py`."""

import json
import warnings
from pathlib import Path

import numpy as np
from pyts.image import GramianAngularField, MarkovTransitionField, RecurrencePlot
from scipy import ndimage, signal

warnings.simplefilter("ignore")
rng = np.random.default_rng(0)


def to_rounded_list(values: np.ndarray) -> list[float]:
    return [float(f"{value:.7g}") for value in np.ravel(values)]


def build_case(name: str, x: np.ndarray, y: np.ndarray) -> dict[str, object]:
    # Sixty-fourths are exact in float32, so both sides start from the same numbers.
    x, y = np.round(x * 64) / 64, np.round(y * 64) / 64
    width = len(x)
    trajectory = np.zeros((width, width))
    cells = [np.floor((s / (abs(s).max() or 1) + 1) * width / 2).astype(int) for s in (x, y)]
    trajectory[tuple(np.clip(cells, 0, width - 1))] = 1
    spectrum = np.fft.fftshift(np.fft.fft2(np.outer(x, y))) / width**2
    images = {
        "vi": trajectory,
        "pq": np.outer(x, y),
        "pq slow": np.sqrt(x[:, None] ** 2 + y[None] ** 2),
        "dfia": abs(spectrum),
        "dfia phase": np.angle(spectrum),
        "rec": RecurrencePlot().transform([x]),
        "rec threshold": RecurrencePlot(threshold=1.0).transform([x]),
        "gaf": GramianAngularField().transform([x]),
        "mtf": MarkovTransitionField().transform([x]),
        "mtf 3 bins": MarkovTransitionField(n_bins=3).transform([x]),
    }
    return {"name": name, "x": list(x), "y": list(y)} | {
        key: to_rounded_list(image) for key, image in images.items()
    }


def sample_noise(width: int) -> np.ndarray:
    return rng.normal(0, 3, width)


cycle = np.arange(19) / 19 * 2 * np.pi
cases = [
    build_case("three samples", sample_noise(3), sample_noise(3)),
    build_case("even width", sample_noise(8), sample_noise(8)),
    build_case("constant", np.full(4, 5.0), np.full(4, -2.0)),
    build_case("zeros", np.zeros(3), np.zeros(3)),
    build_case("ties", np.array([0, 0, 2, 2, 0, 0, 1, 0, 2.0]), sample_noise(9)),
    build_case("small step on a large load", 5000 + (np.arange(6) > 2) * 5.0, sample_noise(6)),
    build_case(
        "mains cycle", 4 * np.sin(cycle - 0.5) + np.sin(3 * cycle), 325 * np.sin(cycle) + sample_noise(19)
    ),
]
series = np.round(sample_noise(60) * 64) / 64
filters = {
    "signal": list(series),
    "median 21": to_rounded_list(
        ndimage.generic_filter(series, np.nanmedian, 21, mode="constant", cval=np.nan)
    ),
    "every 5th": to_rounded_list(signal.resample_poly(series, 1, 5, window="hamming", padtype="edge")),
} | {f"cycle {width}": to_rounded_list(signal.resample(series, width)) for width in (3, 4, 55, 60, 77)}
text = json.dumps({"images": cases, "filters": filters}, separators=(",", ":"))
Path(__file__).with_name("fixtures.json").write_text(text + "\n")
