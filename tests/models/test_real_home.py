"""Models of the UCI household, judged on its later weeks. The scores are worked out here, with pandas."""

import io
import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command_line import output as wattsplit

HOME = Path(os.environ["WATTSPLIT_DATA"]) / "homes/uci"
TRAIN, TEST = HOME / "train.csv.gz", HOME / "test.csv.gz"
APPLIANCES = ["kitchen", "laundry", "water_heater"]


def table(text):
    return pd.read_csv(io.StringIO(text), index_col="time")


def accuracy(estimate, truth, names=APPLIANCES):
    assert estimate.index.equals(truth.index)
    errors = (estimate[names] - truth[names]).abs().to_numpy()
    return 1 - errors.sum() / (2 * truth[names].to_numpy().sum())


@pytest.fixture(scope="module")
def truth():
    return pd.read_csv(TEST, index_col="time")


@pytest.fixture(scope="module")
def wattnet(tmp_path_factory):
    model = tmp_path_factory.mktemp("wattnet") / "model.safetensors"
    wattsplit("train", TRAIN, "-o", model)
    return model


def test_wavenilm_reaches_what_pytorch_reaches(tmp_path, truth):
    model = tmp_path / "model.safetensors"
    wattsplit("train", TRAIN, "--model", "wavenilm", "--steps", 600, "--batch", 4, "-o", model)
    assert accuracy(table(wattsplit("split", model, TEST)), truth) >= 0.735


def test_the_default_model_learns_every_appliance_and_stays_within_the_mains(wattnet, truth):
    text = wattsplit("split", wattnet, TEST)
    estimate, score = table(text), json.loads(wattsplit("score", "-", TEST, "--json", input=text))
    assert score["accuracy"] == pytest.approx(accuracy(estimate, truth))
    assert score["accuracy"] >= 0.87 and score["sae"] <= 0.12
    assert all(accuracy(estimate, truth, [name]) > 0.7 for name in APPLIANCES)
    assert (estimate >= 0).all(axis=None)
    assert np.allclose(estimate.sum(axis=1), truth["mains.p"], atol=0.1)
    assert wattnet.stat().st_size < 2e6


@pytest.mark.parametrize("name", APPLIANCES)
def test_the_uncertainty_is_calibrated(wattnet, truth, name):
    estimate = table(wattsplit("split", wattnet, TEST, "--uncertainty"))
    watts, chance = truth[name], estimate[f"{name}.on"]
    is_on = watts > max(watts[watts > 20].mean() / 4, 15)
    misses = (chance - is_on).groupby(np.floor(10 * chance)).sum()
    assert misses.abs().sum() / len(chance) < 0.05
    # Rows in which it is plainly off would flatter the range.
    is_covered = watts.between(estimate[f"{name}.low"], estimate[f"{name}.high"])
    assert 0.65 < is_covered[chance > 0.5].mean() < 0.95


@pytest.mark.parametrize("precision", ["f32", "bf16", "int8"])
def test_stream_equals_split_on_any_threads(wattnet, truth, precision):
    rows = np.arange(len(truth))
    text = truth[(rows % 1_000 > 4) & ((rows < 30_000) | (rows > 30_100))].to_csv()
    streamed = table(wattsplit("stream", wattnet, "--precision", precision, input=text))
    for threads in [2, 9]:
        split = table(
            wattsplit("split", wattnet, "-", "--precision", precision, "--threads", threads, input=text)
        )
        assert split.index.equals(streamed.index)
        assert np.allclose(split, streamed, rtol=0, atol=0.1)


def test_one_plug_moved_every_week_teaches_every_appliance(tmp_path, truth):
    home, model = pd.read_csv(TRAIN, index_col="time"), tmp_path / "model.safetensors"
    week = np.arange(len(home)) // (7 * 1_440)
    for turn, name in enumerate(APPLIANCES):
        home[name] = home[name].where(week % len(APPLIANCES) == turn)
    wattsplit("train", "-", "--steps", 600, "-o", model, input=home.to_csv())
    estimate = table(wattsplit("split", model, TEST))
    assert all(accuracy(estimate, truth, [name]) > 0.6 for name in APPLIANCES)
    assert accuracy(estimate, truth) > 0.8
