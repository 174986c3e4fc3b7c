"""The peak memory of whole commands, on years of simulated minutes."""

import os
import subprocess

import pytest


@pytest.fixture
def peak_megabytes(tmp_path):
    def run(line):
        # GNU time starts the command from a small process, whose own memory does not count.
        command = ["/usr/bin/time", "--format=%M", os.environ["WATTSPLIT"], "--threads=2", *line.split()]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return int(done.stderr.split()[-1]) * 1_024 / 1e6

    return run


def test_splitting_ten_years(peak_megabytes):
    peak_megabytes("simulate --days 3653 -o home.parquet")
    peak_megabytes("train home.parquet --until 2024-03-14 --steps 1 -o model")
    assert peak_megabytes("split model home.parquet -o estimate.parquet") < 300


def test_training_wavenilm_on_two_years(peak_megabytes):
    peak_megabytes("simulate --days 731 -o home.parquet")
    assert peak_megabytes("train home.parquet --model wavenilm --batch 50 --steps 2 -o model") < 1_000
