"""Each kind of file that wattsplit reads: how a simulated home is saved as one, and how the peers read it."""

import pickle
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from harness import FOLDER, simulated


def appliances(home: pl.DataFrame) -> list[str]:
    return [name for name in home.columns[1:] if not name.startswith("mains")]


def meters(home: pl.DataFrame) -> list[str]:
    return ["mains.p", *appliances(home)]


def long(home: pl.DataFrame) -> pl.DataFrame:
    return home.unpivot(meters(home), index="time").with_columns(pl.col("variable").str.strip_suffix(".p"))


def save_workbook(home: pl.DataFrame, path: Path) -> None:
    home.with_columns(pl.col("time").dt.strftime("%FT%TZ")).to_pandas().to_excel(path, index=False)


def save_history(home: pl.DataFrame, path: Path) -> None:
    entity = pl.format("sensor.{}_power", "variable")
    long(home).select(entity_id=entity, state="value", last_changed="time").write_csv(
        path, datetime_format="%FT%T%.3fZ"
    )


def save_influx(home: pl.DataFrame, path: Path) -> None:
    table = long(home).select(
        result=pl.lit("_result"),
        table=pl.col("variable").rle_id(),
        _time="time",
        _value="value",
        _field="variable",
        _measurement=pl.lit("W"),
    )
    table.select(pl.lit(None).alias(""), pl.all()).write_csv(
        path, datetime_format="%FT%TZ", quote_style="never"
    )


def save_channels(home: pl.DataFrame, path: Path) -> None:
    path.mkdir()
    labels = ["aggregate", *appliances(home)]
    (path / "labels.dat").write_text("".join(f"{at} {name}\n" for at, name in enumerate(labels, 1)))
    for at, name in enumerate(meters(home), 1):
        channel = home.select(pl.col("time").dt.epoch("s"), name)
        channel.write_csv(path / f"channel_{at}.dat", include_header=False, separator=" ")


def save_nilmtk(home: pl.DataFrame, path: Path) -> None:
    import pandas as pd

    columns = pd.MultiIndex.from_tuples([("power", "active")], names=["physical_quantity", "type"])
    frame, loads = home.to_pandas().set_index("time"), dict(enumerate(appliances(home), 2))
    metadata = {
        "elec_meters": {1: {"site_meter": True}} | {at: {"submeter_of": 1} for at in loads},
        "appliances": [{"type": name, "meters": [at]} for at, name in loads.items()],
    }
    with pd.HDFStore(path, "w", complevel=5, complib="blosc") as store:
        for at, name in enumerate(meters(home), 1):
            meter = pd.DataFrame(frame[name].to_numpy("f4"), frame.index.rename(None).as_unit("ns"), columns)
            store.put(f"/building1/elec/meter{at}", meter, format="table", index=False)
        store.root.building1._v_attrs.metadata = np.bytes_(pickle.dumps(metadata, 0))


def save_matlab(home: pl.DataFrame, path: Path) -> None:
    from scipy.io import savemat

    def array(names: list[str]) -> Any:
        return home.select(pl.col("time").dt.epoch("s"), pl.lit(1.0), *names).to_numpy()

    labels = {"labelInp": ["time", "id", "P-agg"], "labelOut": ["time", "id", *appliances(home)]}
    savemat(
        path, {"input": array(["mains.p"]), "output": array(appliances(home)), **labels}, do_compression=True
    )


def polars_csv(path: Path) -> object:
    def kind(name: str) -> pl.DataType:
        if name in ("time", "_time", "last_changed"):
            return pl.Datetime("us", "UTC")
        return pl.String() if name in ("", "result", "entity_id", "_field", "_measurement") else pl.Float32()

    names = pl.read_csv(path, n_rows=0, infer_schema=False).columns
    return pl.read_csv(path, schema=pl.Schema({name: kind(name) for name in names}))


def polars_lines(path: Path) -> object:
    return pl.read_ndjson(path, infer_schema_length=10_000).with_columns(
        pl.col("time").str.to_datetime("%FT%TZ")
    )


def polars_channels(path: Path) -> object:
    schema = pl.Schema({"time": pl.Int64(), "watts": pl.Float32()})
    return [
        pl.read_csv(file, has_header=False, separator=" ", schema=schema) for file in path.glob("channel_*")
    ]


def pandas_csv(path: Path) -> object:
    import pandas as pd

    return pd.read_csv(path, engine="pyarrow")


def pandas_parquet(path: Path) -> object:
    import pandas as pd

    return pd.read_parquet(path)


def pandas_nilmtk(path: Path) -> object:
    import pandas as pd

    with pd.HDFStore(path, "r") as store:
        return [store[key] for key in store]


def scipy_matlab(path: Path) -> object:
    from scipy.io import loadmat

    return loadmat(path)


@dataclass(frozen=True)
class Kind:
    """Without `save`, wattsplit writes it."""

    ending: str
    peers: dict[str, Callable[[Path], object]]
    save: Callable[[pl.DataFrame, Path], None] | None = None


CSV_PEERS: dict[str, Callable[[Path], object]] = {"Polars": polars_csv, "pandas": pandas_csv}
KINDS = {
    "csv": Kind("csv", CSV_PEERS),
    "csv.gz": Kind("csv.gz", CSV_PEERS),
    "parquet": Kind("parquet", {"Polars": pl.read_parquet, "pandas": pandas_parquet}),
    "jsonl": Kind("jsonl", {"Polars": polars_lines}),
    "xlsx": Kind("xlsx", {"Polars": pl.read_excel}, save_workbook),
    "history": Kind("csv", CSV_PEERS, save_history),
    "influx": Kind("csv", CSV_PEERS, save_influx),
    "channels": Kind("house", {"Polars": polars_channels}, save_channels),
    "nilmtk": Kind("h5", {"pandas": pandas_nilmtk}, save_nilmtk),
    "matlab": Kind("mat", {"SciPy": scipy_matlab}, save_matlab),
}


@cache
def saved(days: int, name: str) -> Path:
    kind = KINDS[name]
    if not kind.save:
        return simulated(days, kind.ending)
    path = FOLDER / f"{name}-{days}d.{kind.ending}"
    kind.save(pl.read_parquet(simulated(days, "parquet")), path)
    return path
