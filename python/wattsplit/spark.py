"""Fleets on Apache Spark. Each meter's rows go through Arrow to the same Rust code on a worker.

    estimate = wattsplit.spark.split(spark.read.parquet("readings"), "home.safetensors")

The package must be installed on the workers. A task holds one meter at a time, on one thread.
"""

# Spark tells the forms of a function apart by its annotations, so they are not postponed here.
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, Literal

import pyarrow as pa
from pyspark import AccumulatorParam, StorageLevel, TaskContext
from pyspark.sql import DataFrame, functions, types

from . import _native, _training
from ._jobs import log_warning
from ._model import Model, as_model, load, native_models
from ._options import Path, flags
from ._table import find_meter_label
from .errors import InputError

__all__ = ["split", "train"]

# Spark reads the dot in mains.p as a field of a struct, so columns travel under plain names.
_KEY = "key"
_MODEL_FIELDS = [
    types.StructField("model", types.BinaryType()),
    types.StructField("appliances", types.ArrayType(types.StringType())),
    types.StructField("accuracy", types.DoubleType()),
    types.StructField("error", types.StringType()),
]
_ARROW_TYPES = {
    "timestamp": pa.timestamp("us", "UTC"),
    "timestamp_ntz": pa.timestamp("us"),
    "float": pa.float32(),
    "double": pa.float64(),
    "string": pa.string(),
    "binary": pa.binary(),
    "array<string>": pa.list_(pa.string()),
}


def split(
    df: DataFrame,
    model: Model | Path | DataFrame | Mapping[Any, Model | Path],
    meter: str = "meter_id",
    *,
    errors: Literal["warn", "column"] = "warn",
    **options: Any,
) -> DataFrame:
    """Estimates each meter's appliances. The result has `meter`, `time` and the columns of `Model.split`.

    `model` is one model, or one for each meter: a dict, or what `train` returned. An appliance that a
    meter's model lacks is null. The options are those of `Model.split`.

    A bad meter does not stop the rest. It has no rows and is logged on the driver or, with
    `errors="column"`, it has one row with the reason in a column `error`.
    """
    if errors not in ("warn", "column"):
        raise InputError(f"errors cannot be {errors!r}\n  help: use 'warn' or 'column'")
    meter = _resolve_meter_label(df, meter, options)
    key = _meter_field(df, meter)
    if isinstance(model, Mapping):
        rows = [
            (name, bytes(own), own.appliances) for name, own in ((n, as_model(m)) for n, m in model.items())
        ]
        model = df.sparkSession.createDataFrame(rows, types.StructType([key, *_MODEL_FIELDS[:2]]))
    samples = _sample_models(model) if isinstance(model, DataFrame) else [as_model(model)]
    names = _native.columns(native_models(dict(enumerate(samples))), flags("split", options))
    has_clock_times = any(isinstance(field.dataType, types.TimestampNTZType) for field in df.schema)
    fields = [
        key,
        types.StructField("time", types.TimestampNTZType() if has_clock_times else types.TimestampType()),
        *(types.StructField(name, types.FloatType()) for name in names),
        *(_MODEL_FIELDS[-1:] if errors == "column" else []),
    ]
    output, labels = _Output(fields), _labels_to_split(df, meter, samples, options)
    report = None if errors == "column" else df.sparkSession.sparkContext.accumulator([], _BadMeters())

    def split_meter(keys: tuple[Any, ...], readings: Any, model_file: bytes | None) -> Any:
        try:
            if model_file is None:
                raise InputError("it has no model\n  help: train one for it, or leave it out")
            return output.rows(
                keys[0], _load(model_file).split(_meter(keys, readings, labels), **_on_worker(options))
            )
        except InputError as error:
            if report is None:
                return output.rows(keys[0], pa.table({"error": [str(error)]}))
            report.add([(keys[0].as_py(), str(error))])
            return output.rows(keys[0], pa.table({}))

    groups = _grouped(df, meter, labels)
    if not isinstance(model, DataFrame):
        shared = bytes(samples[0])
        return output.named(
            groups.applyInArrow(lambda keys, rows: split_meter(keys, rows, shared), output.spark)
        )

    def with_own_model(keys: tuple[Any, ...], readings: Any, models: Any) -> Any:
        if not readings.num_rows:
            return output.rows(keys[0], pa.table({}))
        return split_meter(keys, readings, models["model"][0].as_py() if models.num_rows else None)

    own = model.select(_named(meter).cast(key.dataType).alias(_KEY), "model").groupBy(_KEY)
    return output.named(groups.cogroup(own).applyInArrow(with_own_model, output.spark))


def train(
    df: DataFrame,
    meter: str = "meter_id",
    *,
    continue_from: Model | Path | None = None,
    **options: Any,
) -> DataFrame:
    """Fits a model for each meter, with the options of `wattsplit.train`.

    The result has a row for each meter: `meter`, `model` (bytes for `wattsplit.load`), `appliances`,
    its validation `accuracy`, and `error`, which says why a meter has no model. It is kept on the
    workers' disks once computed, so that it is trained once however often it is used.
    """
    meter = _resolve_meter_label(df, meter, options)
    output = _Output([_meter_field(df, meter), *_MODEL_FIELDS])
    labels = _list_worker_labels(df, meter, options)
    earlier = None if continue_from is None else as_model(continue_from)
    _native.check_training(flags("train", options), None if earlier is None else earlier._native)

    def train_meter(keys: tuple[Any, ...], readings: Any) -> Any:
        try:
            model = _training.train(
                _meter(keys, readings, labels), continue_from=earlier, **_on_worker(options)
            )
        except InputError as error:
            return output.rows(keys[0], pa.table({"error": [str(error)]}))
        accuracy = (model.card["validation"] or {}).get("accuracy")
        row = {"model": bytes(model), "appliances": model.appliances, "accuracy": accuracy}
        return output.rows(keys[0], pa.Table.from_pylist([row]))

    models = output.named(_grouped(df, meter, labels).applyInArrow(train_meter, output.spark))
    return models.persist(StorageLevel.DISK_ONLY)


class _Output:
    """The columns of a result, the first of which is the meter."""

    def __init__(self, fields: Sequence[types.StructField]) -> None:
        self.names = [field.name for field in fields]
        self.spark = types.StructType(
            [types.StructField(f"c{n}", field.dataType) for n, field in enumerate(fields)]
        )
        self.types = {field.name: _ARROW_TYPES[field.dataType.simpleString()] for field in fields[1:]}

    def rows(self, key: Any, table: Any) -> Any:
        """One meter's rows, with null in the columns that `table` lacks."""
        columns = [
            table[name].cast(kind) if name in table.column_names else pa.nulls(len(table), kind)
            for name, kind in self.types.items()
        ]
        return pa.table([pa.repeat(key, len(table)), *columns], self.spark.names)

    def named(self, df: DataFrame) -> DataFrame:
        return df.toDF(*self.names)


class _BadMeters(AccumulatorParam[list[tuple[Any, str]]]):
    """Carries the bad meters to the driver, which logs each as its task ends."""

    def zero(self, value: list[tuple[Any, str]]) -> list[tuple[Any, str]]:
        return []

    def addInPlace(
        self, value1: list[tuple[Any, str]], value2: list[tuple[Any, str]]
    ) -> list[tuple[Any, str]]:
        if TaskContext.get() is not None:
            return value1 + value2
        for meter, error in value2:
            log_warning("meter %s was left out: %s", meter, error)
        return value1


@lru_cache(maxsize=1)
def _load(model_file: bytes) -> Model:
    """A worker lays a shared model's weights out once."""
    return load(model_file)


def _named(label: str) -> Any:
    return functions.col("`{}`".format(label.replace("`", "``")))


def _resolve_meter_label(df: DataFrame, meter: str, options: Mapping[str, object]) -> str:
    """Returns `meter`, unless it is the default and `options` give another column as `meter_id`."""
    return (find_meter_label(df.columns, options) or meter) if meter == "meter_id" else meter


def _list_worker_labels(df: DataFrame, meter: str, options: Mapping[str, object]) -> list[str]:
    """Omits the column `meter`, unless `options` name it and the worker's reader therefore requires it."""
    is_mapped = meter == find_meter_label(df.columns, options) != find_meter_label(df.columns, {})
    return [label for label in df.columns if is_mapped or label != meter]


def _meter_field(df: DataFrame, meter: str) -> types.StructField:
    if meter not in df.columns:
        remedy = f"choose meter= among {', '.join(df.columns)}"
        raise InputError(f"the data frame has no column {meter!r}\n  help: {remedy}")
    return types.StructField(meter, df.schema[meter].dataType)


def _grouped(df: DataFrame, meter: str, labels: Sequence[str]) -> Any:
    columns = (_named(label).alias(f"c{n}") for n, label in enumerate(labels))
    return df.select(_named(meter).alias(_KEY), *columns).groupBy(_KEY)


def _meter(keys: tuple[Any, ...], readings: Any, labels: Sequence[str]) -> Any:
    if not keys[0].is_valid:
        raise InputError("some rows have no meter\n  help: give every row one")
    return readings.drop_columns(_KEY).rename_columns(labels)


def _on_worker(options: Mapping[str, object]) -> dict[str, Any]:
    task = TaskContext.get()
    return {"threads": task.cpus() if task else None, "quiet": True, **options}


def _sample_models(models: DataFrame) -> list[Model]:
    """One model for each set of appliances, which is enough to know the estimate's columns."""
    samples = (
        models.where(functions.col("model").isNotNull()).groupBy("appliances").agg(functions.first("model"))
    )
    found = [load(model) for _, model in sorted(samples.collect())]
    if not found:
        raise InputError("no meter has a model\n  help: the column `error` of what train returned says why")
    return found


def _labels_to_split(
    df: DataFrame, meter: str, models: Iterable[Model], options: Mapping[str, Any]
) -> list[str]:
    """Appliance columns are never read, so they need not be shuffled, unless the options may name them."""
    describes_columns = options.keys() & {"mains", "column", "mapping", "series_column", "time_column"}
    unread = set() if describes_columns else {name for model in models for name in model.appliances}
    return [label for label in _list_worker_labels(df, meter, options) if label not in unread]
