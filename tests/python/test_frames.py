"""Every kind of table goes in, and comes back as the same kind."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import wattsplit

ZONE = "America/New_York"


@pytest.fixture(scope="module")
def day(home):
    return home[:1440]


@pytest.fixture(scope="module")
def expected(model, day):
    return model.split(day)


MORE = {"remark": pl.lit("fine").cast(pl.Categorical), "raw": pl.lit(b"\xff"), "tags": pl.lit([1])}
KINDS = {
    "pandas index": lambda table: table.to_pandas(),
    "pandas column": lambda table: table.to_pandas().reset_index(),
    "pandas float64, shuffled": lambda table: table.to_pandas().astype(float).sample(frac=1, random_state=0),
    "pandas nullable": lambda table: table.to_pandas().astype("Float64"),
    "pandas on Arrow": lambda table: table.to_arrow().to_pandas(types_mapper=pd.ArrowDtype),
    "pandas text": lambda table: table.to_pandas().reset_index().astype({"time": str}),
    "pandas with more": lambda table: (
        table.to_pandas().assign(remark="fine", tags=[[1]] * len(table)).rename_axis("when")
    ),
    "polars": lambda table: table.to_polars(),
    "polars lazy": lambda table: table.to_polars().lazy(),
    "polars text": lambda table: table.to_polars().cast({"time": pl.String}),
    "polars seconds": lambda table: table.to_polars().with_columns(pl.col("time").dt.epoch("s")),
    "polars with more": lambda table: table.to_polars().with_columns(**MORE),
    "arrow from polars": lambda table: pa.table(table.to_polars().with_columns(**MORE)),
    "arrow": lambda table: table.to_arrow(),
    "arrow chunks": lambda table: pa.concat_tables([table[:100].to_arrow(), table[100:].to_arrow()]),
    "arrow batch": lambda table: table.to_arrow().to_batches()[0],
    "dict": lambda table: {name: table[name] for name in ["time", *table.columns]},
}


@pytest.mark.parametrize("kind", KINDS)
def test_round_trip(model, day, expected, kind):
    data = KINDS[kind](day)
    estimate = model.split(data)
    assert type(estimate) is type(data)
    pd.testing.assert_frame_equal(
        wattsplit.read(estimate).to_pandas(), expected.to_pandas(), check_exact=True
    )
    assert wattsplit.score(estimate, data) == wattsplit.score(expected, day)


@pytest.mark.parametrize("unit", ["s", "ns"])
@pytest.mark.parametrize("is_naive", [False, True])
def test_times_come_back_as_they_went_in(model, day, expected, unit, is_naive):
    frame = day.to_pandas().tz_convert(ZONE).rename_axis("when")
    frame.index = (frame.index.tz_localize(None) if is_naive else frame.index).as_unit(unit)
    estimate = model.split(frame, timezone=ZONE)
    pd.testing.assert_index_equal(estimate.index, frame.index)
    np.testing.assert_array_equal(estimate["fridge"], expected["fridge"])
    flat = frame.rename_axis("time").reset_index()
    for data in (pl.from_pandas(flat), pa.table(flat)):
        assert model.split(data, timezone=ZONE)["time"].equals(data["time"])


def test_times_without_any_zone_are_utc(model, day, expected):
    frame = day.to_pandas().tz_localize(None)
    pd.testing.assert_frame_equal(model.split(frame), expected.to_pandas().tz_localize(None))


def test_nulls_are_unmeasured_not_zero():
    data = {"time": [0, 60, 120], "mains": [5, 6, 7], "fridge": [1, None, 3]}
    data["time"] = [1_700_000_040 + second for second in data["time"]]
    masked = {**data, "fridge": np.ma.masked_equal([1, -1, 3], -1)}
    for frame in (data, masked, pd.DataFrame(data).convert_dtypes(), pl.DataFrame(data), pa.table(data)):
        table = wattsplit.read(frame)
        np.testing.assert_array_equal(table["fridge"], [1, np.nan, 3])
    assert table.to_polars()["fridge"].to_list() == table.to_arrow()["fridge"].to_pylist() == [1, None, 3]


def test_a_series_is_the_mains(home):
    model = wattsplit.train(home, model="sshmm")
    frame = home.to_pandas()
    pd.testing.assert_frame_equal(model.split(frame["mains.p"].rename("power")), model.split(frame))
    np.testing.assert_array_equal(model.split(home["mains"]), model.split(frame)[model.appliances])


def test_plain_arrays_keep_their_rows(model, day):
    readings = np.stack([day["mains.p"], day["mains.q"]], axis=1).astype(float)
    readings[100:103] = np.nan
    measured = day[~np.isnan(readings[:, 0])]
    expected = model.split(measured).to_pandas()[model.appliances].reindex(day.to_pandas().index)
    order = np.random.default_rng(0).permutation(len(day))
    np.testing.assert_array_equal(
        model.split(readings[order], time=day.time[order]), expected.to_numpy()[order]
    )
    halves = np.repeat(day.time, 2) + np.tile(np.array([0, 30], "timedelta64[s]"), len(day))
    np.testing.assert_array_equal(model.split(np.repeat(readings, 2, 0), time=halves)[1::2], expected)


def test_a_table_shares_its_memory_and_protects_it(home):
    fridge = home["fridge"]
    assert np.shares_memory(fridge, home.to_arrow()["fridge"].chunk(0).to_numpy())
    assert np.shares_memory(fridge, home.to_polars()["fridge"].to_numpy())
    assert np.shares_memory(fridge, wattsplit.read(home)["fridge"])
    with pytest.raises(ValueError):
        fridge.flags.writeable = True
    frame = home.to_pandas()
    frame.iloc[0] = -1
    assert fridge[0] != -1
    assert wattsplit.simulate(1, seed=1)["fridge"].tolist() == fridge[:1440].tolist()


def test_an_estimate_in_pandas_can_be_edited(model, day):
    estimate = model.split(day.to_pandas())
    estimate.iloc[0, 0] = -1
    assert estimate["fridge"].iloc[0] == -1


def test_table(home):
    frame = home.to_pandas()
    assert repr(home[:2][["fridge"]]).endswith(
        "2 rows of 60 s from 2024-03-04T00:00:00Z to 2024-03-04T00:01:00Z; fridge>"
    )
    assert home.between("2024-03-05", frame.index[1500]).to_pandas().equals(frame.iloc[1440:1500])
    assert pickle.loads(pickle.dumps(home[::2])).period == home.period
    assert pl.DataFrame(home).equals(home.to_polars())
    hourly = wattsplit.read(home, period=np.timedelta64(1, "h"), mains="fridge + oven", only=True)
    np.testing.assert_allclose(hourly["mains"], (frame.fridge + frame.oven).resample("h").mean(), rtol=1e-5)


def test_a_list_of_tables_is_several_homes(home):
    model = wattsplit.train([home, wattsplit.simulate(2, seed=2).to_polars()], model="sshmm")
    assert model.card["training"]["homes"] == 2
