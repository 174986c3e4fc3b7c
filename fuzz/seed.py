"""Writes a small valid file of each format into the fuzzers' corpora."""

import gzip
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.io
import tables

TEXT, BINARY = (Path(__file__).parent / "corpus" / name for name in ["text", "binary"])
TIMES = pd.date_range("2024-10-27", periods=14, freq="15min", tz="UTC", name="time")
HOME = pd.DataFrame({"mains.p": np.arange(14) * 70.5, "fridge": [0, 90] * 7}, TIMES)
ISO = "%Y-%m-%dT%H:%M:%SZ"
# A header, a timestamp format, and a row.
LAYOUTS = [
    ("time,mains.p,fridge", ISO, "{t},{n}.5,-1"),
    ("Title\n\nDate;Time;Power (kW);Energy kWh", "%d/%m/%Y;%H:%M", "{t};1,{n};{n}"),
    ("entity_id,state,last_changed", ISO, "sensor.house_power,{n},{t}\nsensor.oven_energy,{n},{t}"),
    ("Time Bucket (Europe/Paris),A-Mains_A (kWhs),A-B-C (kWhs)", "%m/%d/%Y %I:%M %p", "{t},{n},No CT"),
    ("Date/time UTC,Active energy Wh (A),Returned energy Wh (A)", "%Y-%m-%d %H:%M", "{t},{n},0"),
    ("time,Import T1 kWh,Export T1 kWh", "%d %b %Y %H:%M +01:00", "{t},{n},7"),
    ("#default,_result,,\n,result,table,_time,_value,_field", ISO, ",,0,{t},{n},mains"),
    ("meter_id\ttime\tL1 (W)\tL2 (W)", "%s", "a\t{t}\t{n}\t1\nb\t{t}\t2\t3"),
    ("", "%s000", '{{"time": {t}, "mains": {{"p": {n}}}}}'),
    ("", "%s", "{t}, {n}, null"),
]
MAPPING = """stamp = 'end'
units = {'*' = 'kWh'}
kinds = {'*' = 'counter'}
columns = {mains = 'mains - plug:fridge + fr*', 'extra.a' = 'house'}
"""


def write_text() -> None:
    for number, (header, time_format, row) in enumerate(LAYOUTS):
        rows = [row.format(t=time.strftime(time_format), n=100 + 7 * n) for n, time in enumerate(TIMES)]
        text = "\n".join([header, *rows, ""])
        (TEXT / f"{number}").write_text(f"\f{text}")
        (TEXT / f"{number}-mapped").write_text(f"{MAPPING}\f{text}\f{text}")
    (TEXT / "redd").write_text("house = 1\f1 mains\n2 oven\n\f1709251200 5.0\n1709251203 7\n")


def write_binary() -> None:
    HOME.to_parquet(BINARY / "plain.parquet", compression=None)
    HOME.reset_index().astype(str).assign(meter_id="a").to_parquet(BINARY / "fleet.parquet")
    HOME.tz_localize(None).to_excel(BINARY / "compressed.xlsx")
    with (
        zipfile.ZipFile(BINARY / "compressed.xlsx") as compressed,
        zipfile.ZipFile(BINARY / "xlsx", "w") as stored,
    ):
        for name in compressed.namelist():
            stored.writestr(name, compressed.read(name))
    with zipfile.ZipFile(BINARY / "zip", "w") as archive:
        archive.writestr("house_1/a.csv", HOME.to_csv())
    (BINARY / "gz").write_bytes(gzip.compress(HOME.to_csv().encode()))
    array = np.column_stack([np.arange(14), np.ones(14), HOME["mains.p"]])
    labels = np.array(["time", "id", "P-agg"])
    arrays = {"input": array, "output": array, "labelInp": labels, "labelOut": labels.astype(object)}
    for compressed in [False, True]:
        scipy.io.savemat(BINARY / f"{compressed}.mat", arrays, do_compression=compressed)
    metadata = {"elec_meters": {1: {"site_meter": True}}, "appliances": [{"type": "oven", "meters": [2]}]}
    (BINARY / "pickle").write_bytes(pickle.dumps(metadata, 0))
    meter = HOME.set_axis(pd.MultiIndex.from_tuples([("power", "active"), ("voltage", "")]), axis=1)
    for library in ["blosc", "blosc:lz4", "blosc:zlib", "blosc:zstd"]:
        path = BINARY / f"{library}.h5"
        with pd.HDFStore(path, "w", complevel=9, complib=library) as store:
            store.put("/building1/elec/meter1", meter, format="table", index=False, track_times=False)
        with tables.open_file(path, "a") as file:
            file.root.building1._v_attrs.metadata = np.bytes_(pickle.dumps(metadata, 0))
            (BINARY / library).write_bytes(file.root.building1.elec.meter1.table.read_chunk((0,)))


if __name__ == "__main__":
    for directory in [TEXT, BINARY]:
        directory.mkdir(parents=True, exist_ok=True)
    write_text()
    write_binary()
