"""The CNN on real appliances (AKU-RLI, Afyon Kocatepe University) and on a real home (AMPds2)."""

import csv
import json
import os
from pathlib import Path

import numpy as np
import pytest
import soundfile
from command_line import output

DATA = Path(os.environ["WATTSPLIT_DATA"])


def accuracy(estimate, truth):
    return json.loads(output("score", estimate, truth, "--json"))["accuracy"]


def write(stem, cycles, watts, names):
    soundfile.write(f"{stem}.wav", np.tile(cycles, 5).transpose(0, 2, 1).reshape(-1, 2), 12_500, "FLOAT")
    times = np.datetime64("2020-01-01", "ms") + 100 * np.arange(len(watts))
    rows = [[f"{time}Z", *row] for time, row in zip(times, watts.round(1), strict=True)]
    with open(f"{stem}.csv", "w", newline="") as file:
        csv.writer(file).writerows([["time", *names], *rows])


@pytest.mark.parametrize(
    "flags, least", [("--steps 1000", 0.98), ("--image pq --frame-width 15 --steps 400", 0.92)]
)
def test_sums_of_single_appliances_teach_their_real_combinations(wattsplit, flags, least):
    cycles = np.load(DATA / "waveforms/aku_rli_cycles.npy")
    with (DATA / "waveforms/aku_rli_loads.csv").open() as file:
        loads = [row["loads"].split("+") for row in csv.DictReader(file)]
    names = sorted({name for record in loads for name in record})
    is_on = np.array([[name in record for name in names] for record in loads])
    is_alone, random = is_on.sum(1) == 1, np.random.default_rng(1)
    picked = np.stack([random.choice(cycles[is_alone & own], 1000) for own in is_on.T], 1)
    voltage, currents = picked[:, 0, 0], picked[:, :, 1] * random.integers(2, size=(1000, len(names), 1))
    write("train", np.stack([voltage, currents.sum(1)], 1), (currents * voltage[:, None]).mean(2), names)
    write("test", cycles[~is_alone], is_on[~is_alone] * np.median(picked.prod(2).mean(2), 0), names)

    wattsplit(f"train train.wav --labels train.csv {flags} -o model")
    wattsplit("split model test.wav --start 2020-01-01T00:00:00Z -o estimate.csv")
    assert accuracy("estimate.csv", "test.csv") > least


def test_a_real_homes_minutes_are_learned(wattsplit):
    Path("home").symlink_to(DATA / "homes/ampds2")
    wattsplit("train home/train.csv.gz --model cnn --steps 500 -o model")
    wattsplit("split model home/test.csv.gz -o estimate.csv")
    assert accuracy("estimate.csv", "home/test.csv.gz") > 0.7
