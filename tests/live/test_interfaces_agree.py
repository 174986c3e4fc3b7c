"""`split`, `stream`, Python's `push` and the service give the same estimates for the same faulty readings."""

import csv
import io
import random

import pytest
import wattsplit
from command_line import output as run_wattsplit
from live_rig import METER, assert_same_estimates, read_csv, stamp, write_csv

START = 1_709_251_200
MINUTE_COUNT = 300
UNEVEN_MINUTE_COUNT = 40
FUTURE_MINUTE = 60
DUPLICATE_MINUTES = (80, 81)
GARBLED_TIME_MINUTE = 100
GARBLED_VALUE_MINUTE = 110
SPIKE_MINUTE = 130
DEAD_Q_MINUTES = range(160, 220)
GAP_MINUTES = range(240, 270)
MAX_GAP_MINUTES = 10


def create_row(time, p, q):
    return {"time": time, "mains.p": p, "mains.q": q}


def create_faulty_rows(home):
    """Returns the rows, and the true mean power of each minute."""
    rows = []
    mean_watts = {}
    generator = random.Random(1)
    for minute, reading in enumerate(home[:MINUTE_COUNT]):
        start = START + 60 * minute
        row = create_row(stamp(start), reading["mains.p"], reading["mains.q"])
        mean_watts[row["time"]] = row["mains.p"]
        if minute < UNEVEN_MINUTE_COUNT:
            # The meter reports every 2 s during a short load, and every 10 s otherwise.
            load_seconds = generator.choice([10, 20, 30])
            for second in [*range(0, load_seconds, 2), *range(load_seconds, 60, 10)]:
                watts = row["mains.p"] + 1800 * (second < load_seconds)
                rows.append(create_row(stamp(start + second), round(watts, 1), row["mains.q"]))
            mean_watts[row["time"]] += 1800 * load_seconds / 60
        elif minute == FUTURE_MINUTE:
            rows += [row, create_row("2099-01-01T00:00:00Z", 9000, 90)]
        elif minute in DUPLICATE_MINUTES:
            rows += [row, row, row | {"mains.p": 9000}]
        elif minute == GARBLED_TIME_MINUTE:
            rows.append(row | {"time": "2024-03-0#T01:4"})
        elif minute == GARBLED_VALUE_MINUTE:
            rows.append(row | {"mains.p": "2#4", "mains.q": "4#"})
        elif minute == SPIKE_MINUTE:
            rows.append(row | {"mains.p": 1e9, "mains.q": 1e9})
        elif minute in DEAD_Q_MINUTES:
            rows.append(row | {"mains.q": None})
        elif minute not in GAP_MINUTES:
            rows.append(row)
    return rows, mean_watts


def push_rows(model_path, rows):
    """Returns the estimates of Python's `push`, with the keys of the service's states."""
    stream = wattsplit.load(model_path).stream()
    estimates = [
        estimate for row in rows for estimate in stream.push(row["time"], p=row["mains.p"], q=row["mains.q"])
    ]
    return [
        {"time": stamp(estimate.pop("time").timestamp())} | add_power_suffix(estimate)
        for estimate in estimates + stream.flush()
    ]


def add_power_suffix(estimate):
    return {f"{name}_power": float(value) for name, value in estimate.items()}


def test_all_interfaces_agree_on_faulty_readings(rig, train, home):
    home = [row | {"mains.q": round(20 + 0.5 * row["fridge"] + row["mains.p"] % 7, 1)} for row in home]
    model_path = train(home, "--inputs", "p,q", "--max-gap", f"{MAX_GAP_MINUTES}m", steps=20)
    rows, mean_watts = create_faulty_rows(home)
    input_path = rig.folder / "faulty.csv"
    write_csv(input_path, rows)

    run_wattsplit("split", model_path, input_path, "-o", rig.folder / "split.csv")
    expected = read_csv(rig.folder / "split.csv")
    omitted_minutes = {GARBLED_TIME_MINUTE, GARBLED_VALUE_MINUTE, SPIKE_MINUTE, *GAP_MINUTES}
    omitted_minutes |= set(DEAD_Q_MINUTES[MAX_GAP_MINUTES:])
    expected_times = [
        stamp(START + 60 * minute) for minute in range(MINUTE_COUNT) if minute not in omitted_minutes
    ]
    assert [row["time"] for row in expected] == expected_times
    for row in expected:
        total_watts = sum(float(row[name]) for name in ("fridge", "heater", "other"))
        assert total_watts == pytest.approx(mean_watts[row["time"]], abs=0.2), row["time"]

    streamed = csv.DictReader(io.StringIO(run_wattsplit("stream", model_path, input=input_path.read_text())))
    assert_same_estimates([{"time": row.pop("time")} | add_power_suffix(row) for row in streamed], expected)

    assert_same_estimates(push_rows(model_path, rows), expected)

    rig.configure(METER.replace('p = "watts"', 'p = "p", q = "q"'), model=model_path, page=False)
    rig.start()
    for row in rows:
        rig.client.send("meter", {"time": row["time"], "p": row["mains.p"], "q": row["mains.q"]})
    assert_same_estimates(rig.client.states(until=expected[-1]["time"]), expected)
