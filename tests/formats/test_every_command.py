"""Every command takes every format, and the walk-throughs in the docs work."""

import json
import zipfile

import numpy as np
import pandas as pd
import pytest


def history(home):
    """Home Assistant's: a row on each change."""
    entities = {"sensor.p1_meter_power": home["mains.p"], "sensor.kitchen_plug_power": home["kettle"]}
    changes = {entity: watts[watts.diff() != 0] for entity, watts in entities.items()}
    return pd.concat(changes, names=["entity_id", "last_changed"]).rename("state").reset_index()


def save(home, kind, folder):
    """Returns the path and the flags with which to read it."""
    path, seconds = folder / f"home.{kind}", home.index.as_unit("s").astype("int64")
    match kind:
        case "parquet":
            home.to_parquet(path)
        case "jsonl":
            home.reset_index().to_json(path, orient="records", lines=True, date_format="iso")
        case "xlsx":
            home.tz_localize(None).to_excel(path)
            return path, ["--timezone", "UTC"]
        case "zip":
            with zipfile.ZipFile(path, "w") as archive:
                archive.writestr("export/home.csv", home.to_csv(sep=";", decimal=","))
        case "csv":
            (home / 1000).set_axis(["Zähler", "Plug"], axis=1).to_csv(path)
            return path, ["--unit", "kW", "--mains", "Zähler", "--column", "kettle=Plug"]
        case "history":
            history(home).to_csv(path, index=False)
            names = ["--mains", "sensor.p1_meter_power", "--column", "kettle=sensor.kitchen_plug_power"]
            return path, [*names, "--period", "1m"]
        case "redd":
            path.mkdir()
            (path / "labels.dat").write_text("1 aggregate\n2 kettle\n")
            for channel, column in enumerate(home, 1):
                home[column].set_axis(seconds).to_csv(path / f"channel_{channel}.dat", sep=" ", header=False)
    return path, []


def results(wattsplit, folder, data, flags):
    model, estimate, page, images = (folder / name for name in ["model", "out.csv", "out.html", "out.npy"])
    wattsplit.output("train", data, *flags, "--model", "sshmm", "-o", model)
    wattsplit.output("split", model, data, *flags, "-o", estimate)
    wattsplit.output("report", estimate, data, *flags, "-o", page)
    wattsplit.output("image", data, *flags, "--method", "gaf", "--step", 500, "-o", images)
    score = json.loads(wattsplit.output("score", estimate, data, *flags, "--json"))
    assert score["accuracy"] > 0.6 and "kettle" in page.read_text()
    return pd.read_csv(estimate), score, np.load(images)


@pytest.mark.parametrize("kind", ["parquet", "jsonl", "xlsx", "zip", "csv", "history", "redd"])
def test_the_same_home_gives_the_same_results(wattsplit, tmp_path, kind):
    wattsplit.output("simulate", "--days", 3, "-o", tmp_path / "all.csv")
    home = wattsplit.table(tmp_path / "all.csv")[["mains.p", "kettle"]].round()
    # The last reading must be a change, or a history would end sooner.
    home.iloc[-1] += 1
    home.to_csv(tmp_path / "plain.csv.gz")
    estimate, score, images = results(wattsplit, tmp_path, tmp_path / "plain.csv.gz", [])
    found = results(wattsplit, tmp_path, *save(home, kind, tmp_path))
    pd.testing.assert_frame_equal(found[0], estimate, check_dtype=False)
    assert found[1]["accuracy"] == pytest.approx(score["accuracy"])
    np.testing.assert_allclose(found[2], images, atol=1e-5)


@pytest.mark.parametrize("name", ["nilmtk/dsual.h5", "basenilm/redd5.mat"])
def test_research_files_train_and_split_directly(wattsplit, data, tmp_path, name):
    path, model = data / "datasets" / name, tmp_path / "model"
    wattsplit.output("train", path, "--model", "sshmm", "--inputs", "p", "-o", model)
    wattsplit.output("split", model, path, "-o", tmp_path / "out.csv")
    score = json.loads(wattsplit.output("score", tmp_path / "out.csv", path, "--json"))
    assert score["rows"] > 0.9 * wattsplit.inspect(path)["rows"] and score["accuracy"] > 0.5


def test_simulated_emporia_gives_the_heat_pump_and_the_water_heater(wattsplit, data, tmp_path):
    export, model, estimate = data / "exports/emporia-1MIN.csv", tmp_path / "model", tmp_path / "out.csv"
    chosen = ["--appliances", "heat_pump,water_heater"]
    wattsplit.output("train", export, *chosen, "--until", "2026-03-10", "--steps", 150, "-o", model)
    wattsplit.output("split", model, export, "--from", "2026-03-10", "-o", estimate)
    scores = json.loads(wattsplit.output("score", estimate, export, "--json"))["appliances"]
    assert scores["heat_pump"]["accuracy"] > 0.7 and scores["water_heater"]["accuracy"] > 0.7
