"""Exports and data sets, against answers worked out with pandas, PyTables and SciPy.

The two Emporia files are simulated in that product's layout. The others are real.
"""

import zipfile

import numpy as np
import pandas as pd
import pytest
import scipy.io
import tables


@pytest.mark.parametrize(
    "name, flags, rows, kwh",
    [
        ("emporia-1MIN.csv", [], 10_101, 391.17),
        ("emporia-1H.csv", [], 928, 3_641.9),
        ("shelly-3em-A.csv", [], 52_838, 1_770.33),
        ("shelly-3em-B.csv", [], 52_844, 1_510.35),
        ("homewizard.csv", ["--timezone", "Europe/Amsterdam"], 2_879, 495.31),
        ("dsmr-reader.csv", [], 8_754, 1_614.75),
        ("uci-raw.zip", ["--timezone", "UTC"], 260_640, 4_987.27),
    ],
)
def test_rows_and_energy(wattsplit, data, name, flags, rows, kwh):
    path = data / "exports" / name
    found = wattsplit.inspect(path, *flags)
    assert sum(resolution["rows"] for resolution in found["resolutions"]) == rows
    assert found["columns"]["mains.p"]["kwh"] == pytest.approx(kwh, abs=0.01)
    hourly = wattsplit.table(path, *flags, "--period", "1h")
    assert hourly["mains.p"].sum() / 1000 == pytest.approx(kwh, rel=0.002)


def test_simulated_emporia_crosses_daylight_saving_without_a_gap(wattsplit, data):
    minutes, hours = (data / f"exports/emporia-{step}.csv" for step in ["1MIN", "1H"])
    found = wattsplit.inspect(minutes)
    assert (found["start"], found["end"]) == ("2026-03-04T20:00:00Z", "2026-03-11T20:20:00Z")
    assert found["gaps"]["count"] == wattsplit.inspect(hours)["gaps"]["count"] == 0
    both = wattsplit.inspect(minutes, hours)
    assert (both["rows"], both["period_seconds"]) == (10_101, 60)
    assert both["columns"]["mains.p"]["kwh"] == pytest.approx(3_641.9, rel=0.002)


def test_only_shellys_minutes_fill_a_table_of_minutes(wattsplit, data):
    phases = [data / f"exports/shelly-3em-{phase}.csv" for phase in "AB"]
    assert wattsplit.inspect(phases[0], "--period", "1m")["rows"] == 1_862
    assert wattsplit.inspect(*phases)["columns"]["mains.p"]["kwh"] == pytest.approx(3_280.68, abs=0.01)


def test_home_assistant_counter(wattsplit, data):
    found = wattsplit.inspect(data / "exports/home-assistant-counter.csv")
    assert found["columns"]["mains.p"]["kwh"] == pytest.approx(3_862.02, abs=0.01)
    assert any("fell back 4 times" in note for note in found["notes"])


def test_uci_under_other_names_needs_only_its_units(wattsplit, data, tmp_path):
    with zipfile.ZipFile(data / "exports/uci-raw.zip") as archive:
        text = archive.read(archive.namelist()[0]).decode()
    (tmp_path / "own.csv").write_text(text.replace("Global_", "House_").replace("Sub_metering", "Circuit"))
    assert "--unit" in wattsplit.run("inspect", tmp_path / "own.csv", "--timezone", "UTC").stderr
    units = ["--unit", "kW", "--unit", "kvar", "--unit", "circuit*=Wh"]
    found = wattsplit.inspect(tmp_path / "own.csv", "--timezone", "UTC", *units)["columns"]
    assert (found["mains.p"]["kwh"], found["mains.p"]["missing"]) == (
        pytest.approx(4_987.27, abs=0.01),
        3_771,
    )
    wh = pd.read_csv(tmp_path / "own.csv", usecols=["Circuit_1"], na_values="?")["Circuit_1"].sum()
    assert found["circuit_1"]["kwh"] == pytest.approx(wh / 1000)


def test_ampds2(wattsplit, data):
    found = wattsplit.inspect(data / "datasets/ampds2")
    assert (found["rows"], found["columns"]["b1e"]["kwh"]) == (5_000, pytest.approx(0.121, abs=0.0005))


def test_redd(wattsplit, data):
    house = data / "datasets/redd/house_5"
    table = wattsplit.table(house, "--period", "1m")
    fridge = pd.read_csv(house / "channel_18.dat", sep=" ", names=["time", "watts"])
    readings = fridge.drop_duplicates("time").set_index("time")["watts"].sort_index()
    # A reading holds until the next one, or to the end of its minute if a gap of over 100 s follows.
    starts = readings.index.to_numpy()
    steps = np.diff(starts, append=starts[-1] + 1_000)
    durations = np.where(steps <= 100, steps, 60 - starts % 60)
    seconds = np.concatenate(
        [np.arange(start, start + n) for start, n in zip(starts, durations, strict=True)]
    )
    expected = pd.Series(np.repeat(readings.to_numpy(), durations)).groupby(seconds // 60).mean()
    assert table.shape[1] == 24
    np.testing.assert_allclose(table["refrigerator"], expected, rtol=1e-5)


@pytest.mark.parametrize(
    "name, column", [("dsual", "freezer"), ("energy_complex", "meter3"), ("random", "meter3")]
)
def test_nilmtk(wattsplit, data, name, column):
    path = data / f"datasets/nilmtk/{name}.h5"
    with tables.open_file(path) as file:
        expected = file.get_node("/building1/elec/meter3/table").read()
    found = wattsplit.table(path)[column].dropna()
    np.testing.assert_allclose(found, expected["values_block_0"][:, 0], rtol=1e-6)
    assert found.index[0].value == expected["index"][0]


def test_basenilm(wattsplit, data):
    path = data / "datasets/basenilm/redd5.mat"
    table, expected = wattsplit.table(path), scipy.io.loadmat(path)
    assert len(table) == 104_177 and list(table)[:4] == ["mains.p", "mains.l1.p", "mains.l2.p", "mic"]
    np.testing.assert_allclose(
        table, np.hstack([expected["input"][:, 2:], expected["output"][:, 2:]]), rtol=1e-6
    )


@pytest.mark.parametrize("home", ["ampds2", "uci", "refit20", "redd3"])
def test_the_plain_table_reads_as_in_pandas(wattsplit, data, home):
    path = data / f"homes/{home}/test.csv.gz"
    expected = pd.read_csv(path, index_col="time", parse_dates=True)
    pd.testing.assert_frame_equal(wattsplit.table(path), expected, check_dtype=False, rtol=1e-6)
