import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import wattsplit


@pytest.fixture(scope="module")
def homes():
    return {number: wattsplit.simulate(1, seed=number).to_pandas() for number in (7, 3, 5)}


@pytest.fixture(scope="module")
def fleet(homes):
    return pd.concat({**homes, 9: homes[7][::60]}, names=["meter_id"])


def test_each_meter_gets_its_own_estimate(model, homes, fleet, caplog):
    expected = pd.concat({meter: model.split(home) for meter, home in homes.items()}, names=["meter_id"])
    pd.testing.assert_frame_equal(model.split(fleet, quiet=True), expected, atol=0.1)
    assert "left out meter '9'" in caplog.text
    assert wattsplit.score(expected, fleet, meter=3) == wattsplit.score(expected.loc[3], homes[3])


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.from_pandas, pa.table])
@pytest.mark.parametrize("ids", [int, float, "no. {} ".format])
def test_ids_come_back_as_they_went_in(model, fleet, kind, ids):
    long, bad = fleet.reset_index().sort_values("time", kind="stable", ignore_index=True), {}
    long["meter_id"] = long.meter_id.map(ids)
    totals = model.split(kind(long), totals="day", on_bad_meter=bad.__setitem__)
    assert np.asarray(totals["meter_id"]).tolist() == [ids(7), ids(3), ids(5)]
    assert np.asarray(totals["hours"]).tolist() == [24, 24, 24]
    assert [type(error) for error in bad.values()] == [wattsplit.InputError]


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.from_pandas, pa.table, dict])
def test_a_mapped_meter_column_gives_all_meters(model, fleet, kind, tmp_path):
    long = fleet.drop(9).reset_index()
    renamed = long.rename(columns={"meter_id": "service_point"})
    if kind is dict:
        long, renamed = (frame.assign(time=frame.time.dt.tz_localize(None)) for frame in (long, renamed))
    expected = model.split(kind(long), totals="day")
    (tmp_path / "mapping.toml").write_text("columns = { meter_id = 'service_point' }\n")
    for options in ({"column": {"meter_id": "service_point"}}, {"mapping": tmp_path / "mapping.toml"}):
        totals = model.split(kind(renamed), totals="day", **options)
        assert np.asarray(totals["meter_id"]).tolist() == [7, 3, 5]
        np.testing.assert_array_equal(totals["other_kwh"], expected["other_kwh"])


def test_a_mapped_meter_column_can_be_an_index_level(model, fleet):
    renamed = fleet.drop(9).rename_axis(["service_point", "time"])
    column = {"meter_id": "service_point"}
    pd.testing.assert_frame_equal(model.split(renamed, column=column), model.split(fleet.drop(9)))
    assert wattsplit.train(renamed, model="sshmm", column=column).card["training"]["homes"] == 3


def test_files_and_a_model_each_equal_the_command(cli, homes, fleet, tmp_path):
    (tmp_path / "models").mkdir()
    models = {meter: wattsplit.train(homes[meter], model="sshmm") for meter in (7, 5)}
    for meter, model in models.items():
        model.save(tmp_path / f"models/{meter}.safetensors")
    fleet.reset_index().to_parquet(tmp_path / "fleet.parquet")
    cli("split", tmp_path / "models", tmp_path / "fleet.parquet", "-o", tmp_path / "out.parquet", status=3)
    expected = (
        pd.read_parquet(tmp_path / "out.parquet").astype({"meter_id": int}).set_index(["meter_id", "time"])
    )
    pd.testing.assert_frame_equal(wattsplit.split(models, fleet), expected)
    tables = wattsplit.split(tmp_path / "models", tmp_path / "fleet.parquet")
    assert list(tables) == ["7", "5"]
    pd.testing.assert_frame_equal(tables["5"].to_pandas(), expected.loc[5])


def test_training_takes_each_meter_for_a_home(fleet):
    assert wattsplit.train(fleet.drop(9), model="sshmm").card["training"]["homes"] == 3


def test_all_meters_bad_is_an_error(model, fleet):
    with pytest.raises(wattsplit.InputError, match="no meter could be split; meter '7': .*mains.q"):
        model.split(fleet.drop(columns="mains.q"))
