import random

import pytest
from command_line import output as wattsplit
from live_rig import Rig, stamp, write_csv

MIDNIGHT = 1_709_251_200


def household(step, count):
    """A simulated home: a fridge that cycles, and a heater that runs for 30 of every 240 rows."""
    noise = random.Random(1)
    rows = []
    for row in range(count):
        fridge, heater = 90 * (row % 50 < 20), 2000 * (100 <= row % 240 < 130)
        mains = round(150 + fridge + heater + noise.uniform(0, 20), 1)
        rows.append(
            {"time": stamp(MIDNIGHT + row * step), "mains.p": mains, "fridge": fridge, "heater": heater}
        )
    return rows


@pytest.fixture(scope="session")
def home():
    return household(60, 6000)


@pytest.fixture(scope="session")
def train(tmp_path_factory):
    def train(rows, *options, steps=2):
        folder = tmp_path_factory.mktemp("model")
        write_csv(folder / "home.csv", rows)
        wattsplit(
            "train", folder / "home.csv", "-o", folder / "model.safetensors", "--steps", steps, *options
        )
        return folder / "model.safetensors"

    return train


@pytest.fixture(scope="session")
def model(train, home):
    return train(home, steps=50)


@pytest.fixture(scope="session")
def fast_model(train):
    """With a period of 200 ms, for the tests that run in real time."""
    return train(household(0.2, 6000), "--max-gap", "2s")


@pytest.fixture
def rig(tmp_path):
    rig = Rig(tmp_path)
    yield rig
    for started in reversed(rig.running):
        started.stop()
