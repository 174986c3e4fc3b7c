"""The transformers against pyts, and inside scikit-learn."""

import pickle

import numpy as np
import pytest
import pyts.image
import wattsplit
import wattsplit.sklearn
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, ParameterGrid
from sklearn.pipeline import make_pipeline
from wattsplit.sklearn import GramianAngularField, MarkovTransitionField, RecurrencePlot, SignalImage

SIZES = {"image_size": [1.0, 0.5, 7], "overlapping": [False, True]}
GRIDS = {
    "GramianAngularField": {**SIZES, "sample_range": [(-1, 1), (0, 1), None], "method": ["summation", "d"]},
    "MarkovTransitionField": {**SIZES, "n_bins": [8, 3], "strategy": ["quantile", "uniform", "normal"]},
    "RecurrencePlot": {
        "dimension": [1, 3, 0.2],
        "time_delay": [1, 2],
        "threshold": [None, 0.4, "point", "distance"],
        "flatten": [False, True],
    },
}
FRAMES = np.random.default_rng(0).uniform(-1, 1, (6, 30)).astype(np.float32).astype(float)


@pytest.mark.parametrize("name", GRIDS)
def test_equals_pyts(name):
    ours, theirs = getattr(wattsplit.sklearn, name), getattr(pyts.image, name)
    assert ours().get_params() == theirs().get_params()
    for parameters in ParameterGrid(GRIDS[name]):
        images, expected = ours(**parameters).fit_transform(FRAMES), theirs(**parameters).transform(FRAMES)
        assert images.dtype == np.float32
        np.testing.assert_allclose(images, expected, atol=1e-5, err_msg=str(parameters))


@pytest.mark.parametrize(
    "transformer",
    [
        GramianAngularField(image_size=31),
        GramianAngularField(method="product"),
        GramianAngularField(sample_range=(0, 2)),
        MarkovTransitionField(n_bins=1),
        MarkovTransitionField(strategy="kmeans"),
        RecurrencePlot(dimension=16, time_delay=2),
        RecurrencePlot(threshold="near"),
        RecurrencePlot(threshold=0),
    ],
    ids=repr,
)
def test_bad_parameters_are_refused(transformer):
    with pytest.raises(wattsplit.InputError, match="cannot be"):
        transformer.transform(FRAMES)


def test_in_a_grid_search():
    labels = np.arange(40) % 2
    waves = np.sin(np.arange(24) * np.where(labels, 0.5, 1.0)[:, None])
    frames = waves + np.random.default_rng(0).normal(0, 0.1, waves.shape)
    pipeline = make_pipeline(GramianAngularField(flatten=True), LogisticRegression())
    search = GridSearchCV(pipeline, {"gramianangularfield__image_size": [8, 12]}, cv=2).fit(frames, labels)
    assert pickle.loads(pickle.dumps(search)).score(frames, labels) == 1


@pytest.mark.parametrize(
    "options", [{"method": "vi"}, *({"method": m, "fitted_scale": True} for m in ("gaf", "mtf"))]
)
def test_scales_come_from_the_training_frames(options):
    frames = np.random.default_rng(0).standard_normal((20, 16, 2)) * np.arange(1, 21)[:, None, None]
    with pytest.raises(NotFittedError):
        SignalImage(**options).transform(frames)
    first = SignalImage(**options).fit(frames).transform(frames[:3])
    np.testing.assert_array_equal(first, wattsplit.image(frames, **options)[:3])
    assert not np.allclose(first, wattsplit.image(frames[:3], **options))
