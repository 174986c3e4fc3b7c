"""On Spark's local-cluster, whose executors are processes of their own. It needs Java 17."""

import os
import signal
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyspark
import pytest
import wattsplit
import wattsplit.spark
from pyspark.sql import SparkSession

GOOD = [f"home {number}" for number in range(6)]


@pytest.fixture(scope="module")
def spark():
    home = str(Path(pyspark.__file__).parent)
    os.environ.update(
        SPARK_HOME=home, SPARK_SCALA_VERSION="2.13", SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable
    )
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": False,
        "spark.sql.shuffle.partitions": 4,
        "spark.sql.adaptive.enabled": False,
        "spark.sql.session.timeZone": "Asia/Tokyo",
        "spark.sql.execution.arrow.maxRecordsPerBatch": 500,
        "spark.executor.extraJavaOptions": "-XX:TieredStopAtLevel=1",
    }
    session = SparkSession.builder.master("local-cluster[2,1,1024]").config(map=settings).getOrCreate()
    yield session
    session.stop()


@pytest.fixture(scope="module")
def homes():
    homes = {name: wattsplit.simulate(1, seed=seed).to_pandas() for seed, name in enumerate(GOOD)}
    homes["hourly"] = homes[GOOD[0]][::60]
    homes["dead"] = homes[GOOD[0]] * np.nan
    homes[GOOD[1]] = homes[GOOD[1]].drop(columns="oven")
    return homes


@pytest.fixture(scope="module")
def fleet(spark, homes, tmp_path_factory):
    path = tmp_path_factory.mktemp("fleet") / "fleet.parquet"
    pd.concat(homes, names=["meter_id"]).reset_index().sample(frac=1, random_state=0).to_parquet(
        path, index=False
    )
    return spark.read.parquet(str(path))


def by_meter(rows, meter="meter_id"):
    return rows.astype({"time": "datetime64[us, UTC]"}).set_index([meter, "time"]).sort_index()


def assert_equal(estimate, expected):
    expected = pd.concat(expected, names=[estimate.columns[0]]).reset_index()
    estimate, expected = (by_meter(rows, estimate.columns[0]) for rows in (estimate, expected))
    pd.testing.assert_frame_equal(estimate, expected, check_like=True, check_exact=True)


def test_equals_one_machine_and_logs_bad_meters(fleet, homes, model, model_file, caplog):
    estimate = wattsplit.spark.split(fleet, model_file, uncertainty=True).toArrow().to_pandas()
    assert_equal(estimate, {name: model.split(homes[name], uncertainty=True, threads=1) for name in GOOD})
    # The driver hears of a task's bad meters just after its rows.
    for _ in range(600):
        if len(warnings := [text for text in caplog.messages if "left out" in text]) == 2:
            break
        time.sleep(0.1)
    assert sorted(text.split()[1] for text in warnings) == ["dead", "hourly"]


def test_totals_and_errors_as_a_column(fleet, homes, model):
    renamed = fleet.withColumnRenamed("meter_id", "my.meter")
    rows = (
        wattsplit.spark.split(renamed, model, "my.meter", totals="day", errors="column").toArrow().to_pandas()
    )
    assert sorted(rows.dropna(subset="error")["my.meter"]) == ["dead", "hourly"]
    expected = {name: model.split(homes[name], totals="day", threads=1) for name in GOOD}
    assert_equal(rows[rows.error.isna()].drop(columns="error"), expected)


def test_a_model_for_each_meter(fleet, homes):
    options = {"steps": 3, "widths": [16], "depth": 2}
    trained = wattsplit.spark.train(fleet.where("meter_id != 'hourly'"), **options)
    rows = {row.meter_id: row for row in trained.collect()}
    assert rows["dead"].model is None and rows["dead"].error
    models = {name: wattsplit.train(homes[name], threads=1, **options) for name in GOOD}
    assert all(rows[name].model == bytes(models[name]) for name in GOOD)
    assert "oven" not in rows[GOOD[1]].appliances
    expected = {name: models[name].split(homes[name], threads=1) for name in GOOD}
    for each in (trained, models):
        estimate = wattsplit.spark.split(fleet, each, errors="column").toArrow().to_pandas()
        assert estimate.error.str.startswith("it has no model").sum() == 2
        assert_equal(estimate[estimate.error.isna()].drop(columns="error"), expected)


def test_faulty_meters_under_a_mapped_meter_column(spark, homes, model, tmp_path):
    home = homes[GOOD[0]][["mains.p", "mains.q"]]
    meters = {"dead channel": home.copy(), "spike": home.copy(), "kilowatts": home / 1000}
    meters["dead channel"].iloc[300:900, 1] = np.nan
    meters["spike"].iloc[300] = 1e9
    pd.concat(meters, names=["service_point"]).reset_index().to_parquet(tmp_path / "fleet.parquet")
    fleet = spark.read.parquet(str(tmp_path / "fleet.parquet"))
    estimate = wattsplit.spark.split(fleet, model, column={"meter_id": "service_point"}, errors="column")
    rows = estimate.toArrow().to_pandas()
    (failure,) = rows.dropna(subset="error").itertuples()
    assert failure.service_point == "kilowatts" and "kW" in failure.error
    expected = {name: model.split(meters[name], threads=1) for name in ("dead channel", "spike")}
    assert len(expected["dead channel"]) < 1000 and len(expected["spike"]) == 1439
    assert_equal(rows[rows.error.isna()].drop(columns="error"), expected)


def test_mistakes_show_before_any_task(fleet, model):
    with pytest.raises(wattsplit.InputError, match="no column 'id'"):
        wattsplit.spark.split(fleet, model, meter="id")
    with pytest.raises(wattsplit.InputError, match="f64"):
        wattsplit.spark.split(fleet, model, precision="f64")
    with pytest.raises(wattsplit.InputError, match="lstm"):
        wattsplit.spark.train(fleet, model="lstm")


def test_a_killed_executor_loses_and_doubles_nothing(fleet, homes, model, tmp_path):
    marker = tmp_path / "killed"

    def kill_own_executor_once(batches):
        """Runs in the tasks that split, and strikes when some of its rows are already on their way out."""
        for count, batch in enumerate(batches):
            yield batch
            if count == 1 and not marker.exists():
                executor = int(Path(f"/proc/{os.getppid()}/stat").read_text().split()[3])
                assert b"CoarseGrainedExecutorBackend" in Path(f"/proc/{executor}/cmdline").read_bytes()
                marker.write_text(str(executor))
                os.kill(executor, signal.SIGKILL)
                os._exit(1)

    estimate = wattsplit.spark.split(fleet, model)
    estimate.mapInArrow(kill_own_executor_once, estimate.schema).write.parquet(str(tmp_path / "out"))
    assert not Path(f"/proc/{marker.read_text()}").exists()
    expected = {name: model.split(homes[name], threads=1) for name in GOOD}
    written = pd.read_parquet(tmp_path / "out")
    assert_equal(written.assign(time=pd.to_datetime(written.time, utc=True)), expected)
