"""Binary files as the libraries that users have write them."""

import decimal
import pickle

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
import tables


def home(rows=50):
    random = np.random.default_rng(0)
    times = pd.date_range("2024-03-01", periods=rows, freq="min", tz="UTC", name="time")
    mains = random.integers(100, 3000, 300).repeat(rows // 300 + 1)[:rows] + 0.5
    return pd.DataFrame({"mains.p": mains, "fridge": random.choice([0.0, 90.0, np.nan], rows)}, times)


def assert_same(found, expected):
    assert list(found) == list(expected) and list(found.index) == list(expected.index)
    np.testing.assert_array_equal(found, expected)


def seconds(frame):
    return frame.index.as_unit("s").asi8


PARQUET_WRITERS = {
    "pandas index": lambda frame, path: frame.to_parquet(path),
    "unnamed index": lambda frame, path: frame.rename_axis(None).to_parquet(path, compression="gzip"),
    "another zone": lambda frame, path: frame.tz_convert("Asia/Tokyo").to_parquet(path, compression="lz4"),
    "polars": lambda frame, path: pl.from_pandas(frame.reset_index()).write_parquet(path, row_group_size=7),
    "spark": lambda frame, path: frame.to_parquet(path, use_deprecated_int96_timestamps=True),
    "unix seconds": lambda frame, path: frame.set_axis(pd.Index(seconds(frame), name="time")).to_parquet(
        path
    ),
    "text": lambda frame, path: frame.reset_index().astype(str).to_parquet(path, index=False),
    "decimals": lambda frame, path: frame.assign(
        **{"mains.p": frame["mains.p"].map(decimal.Decimal)}
    ).to_parquet(path),
    "nullable integers": lambda frame, path: frame.astype({"fridge": "Int16"}).to_parquet(
        path, data_page_version="2.0"
    ),
}


@pytest.mark.parametrize("writer", PARQUET_WRITERS)
def test_parquet(wattsplit, tmp_path, writer):
    PARQUET_WRITERS[writer](home(), tmp_path / "home.parquet")
    assert_same(wattsplit.table(tmp_path / "home.parquet"), home())


def test_parquet_without_a_zone(wattsplit, tmp_path):
    home().tz_convert("Asia/Tokyo").tz_localize(None).to_parquet(tmp_path / "home.parquet")
    assert "--timezone" in wattsplit.run("inspect", tmp_path / "home.parquet").stderr
    assert_same(wattsplit.table(tmp_path / "home.parquet", "--timezone", "Asia/Tokyo"), home())


def test_a_partitioned_fleet(wattsplit, tmp_path):
    fleet = pd.concat([home().assign(meter_id=7), (2 * home()).assign(meter_id=8)]).reset_index()
    pq.write_to_dataset(pa.Table.from_pandas(fleet), tmp_path / "fleet", partition_cols=["meter_id"])
    assert_same(wattsplit.table(tmp_path / "fleet", "--meter", 8), 2 * home())
    assert list(wattsplit.table(tmp_path / "fleet")["meter_id"]) == list(fleet["meter_id"])


def test_our_parquet_opens_in_pandas_and_polars(wattsplit, tmp_path):
    home().to_csv(tmp_path / "home.csv")
    wattsplit.output("convert", tmp_path / "home.csv", "-o", tmp_path / "home.parquet")
    assert_same(pd.read_parquet(tmp_path / "home.parquet").set_index("time"), home())
    assert_same(pl.read_parquet(tmp_path / "home.parquet").to_pandas().set_index("time"), home())


@pytest.mark.parametrize("apart", [False, True])
def test_a_workbook_with_a_cover_sheet_and_a_title(wattsplit, tmp_path, apart):
    book = openpyxl.Workbook()
    book.active.append(["Exported by the utility"])
    sheet = book.create_sheet("Readings")
    for row in [["March"], [], [*(["Date", "Time"] if apart else ["Time"]), "Mains (kW)", "Fridge (W)"]]:
        sheet.append(row)
    for time, mains, fridge in home().tz_localize(None).itertuples():
        stamp = [time.date(), time.time()] if apart else [time.to_pydatetime()]
        sheet.append([*stamp, mains / 1000, None if np.isnan(fridge) else fridge])
    book.save(tmp_path / "home.xlsx")
    assert_same(wattsplit.table(tmp_path / "home.xlsx", "--timezone", "UTC"), home())


class Call:
    """Unpickling this would make a file."""

    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return open, (self.path, "w")


def write_nilmtk(path, frame, library, unit, extra=None):
    """The fridge is on two meters, as loads on 240 V are."""
    columns = pd.MultiIndex.from_tuples([("power", "active")], names=["physical_quantity", "type"])
    meters = [frame["mains.p"], frame["fridge"] / 2, frame["fridge"] / 2]
    with pd.HDFStore(path, "w", complevel=9, complib=library) as store:
        for building in [1, 2]:
            for number, values in enumerate(meters, 1):
                table = pd.DataFrame(building * values.to_numpy("f4"), frame.index.as_unit(unit), columns)
                store.put(f"/building{building}/elec/meter{number}", table, format="table", track_times=False)
    metadata = {
        "elec_meters": {1: {"site_meter": True}, 2: {"submeter_of": 1}, 3: {"submeter_of": 1}},
        "appliances": [{"type": "fridge", "meters": [2, 3], "extra": extra}],
    }
    with tables.open_file(path, "a") as file:
        for building in file.root:
            building._v_attrs.metadata = np.bytes_(pickle.dumps(metadata, 0))


@pytest.mark.parametrize("library", ["zlib", "blosc", "blosc:lz4", "blosc:lz4hc", "blosc:zlib", "blosc:zstd"])
@pytest.mark.parametrize("unit", ["ns", "us"])
def test_nilmtk(wattsplit, tmp_path, library, unit):
    frame = home(20_000)
    write_nilmtk(tmp_path / "set.h5", frame, library, unit, Call(tmp_path / "ran"))
    assert "--house" in wattsplit.run("inspect", tmp_path / "set.h5").stderr
    assert_same(wattsplit.table(tmp_path / "set.h5", "--house", 2), 2 * frame)
    assert not (tmp_path / "ran").exists()


def write_basenilm(path, frame, compressed, label_type):
    def array(column):
        return np.column_stack([seconds(frame), np.ones(len(frame)), frame[column]])

    labels = {"labelInp": ["time", "id", "P-agg"], "labelOut": ["time", "id", "Fridge"]}
    labels = {name: np.array(names, label_type) for name, names in labels.items()}
    arrays = {"input": array("mains.p"), "output": array("fridge"), **labels}
    scipy.io.savemat(path, arrays, do_compression=compressed)


@pytest.mark.parametrize("compressed, label_type", [(True, str), (False, object)])
def test_basenilm(wattsplit, tmp_path, compressed, label_type):
    write_basenilm(tmp_path / "set.mat", home(), compressed, label_type)
    assert_same(wattsplit.table(tmp_path / "set.mat"), home())


def test_damaged_files_are_refused_without_a_panic(wattsplit, tmp_path):
    home().to_parquet(tmp_path / "a.parquet", compression=None)
    write_nilmtk(tmp_path / "a.h5", home(), "blosc", "ns")
    write_basenilm(tmp_path / "a.mat", home(), False, object)
    random = np.random.default_rng(1)
    for path in list(tmp_path.iterdir()):
        whole = np.fromfile(path, "u1")
        for _ in range(60):
            damaged = whole.copy()
            damaged[random.integers(8, len(whole), 1 + len(whole) // 2000)] = random.integers(256)
            damaged.tofile(path)
            done = wattsplit.run("inspect", path, "--house", 1)
            assert done.returncode in (0, 2) and "panicked" not in done.stderr, done.stderr
