from datetime import datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pytest
import wattsplit


def frame_of(rows):
    return pd.DataFrame(rows).set_index("time")


def push_readings(stream, readings):
    """Pushes pairs of a time and the keywords of `push`, flushes, and returns all rows."""
    return [row for time, values in readings for row in stream.push(time, **values)] + stream.flush()


def list_readings(table):
    columns = zip(table.time, table["mains.p"], table["mains.q"], strict=True)
    return [(time, {"p": p, "q": q}) for time, p, q in columns]


def sum_estimates(row):
    return sum(value for name, value in row.items() if name != "time")


@pytest.mark.parametrize("lookahead", ["0s", "5m"])
def test_equals_split_across_gaps(home, lookahead):
    model = wattsplit.train(home, inputs=["p", "q"], steps=5, lookahead=lookahead)
    rows = home[np.r_[0:200, 203:400, 500:700]]
    stream = model.stream(precision="f32", uncertainty=True)
    pushed = [
        stream.push(time, p=p, q=q)
        for time, p, q in zip(rows.time, rows["mains.p"], rows["mains.q"], strict=True)
    ]
    assert [len(rows) for rows in pushed[:3]] == ([0, 2, 1] if lookahead == "0s" else [0, 0, 0])
    expected = model.split(rows, precision="f32", uncertainty=True).to_pandas()
    streamed = frame_of([*sum(pushed, []), *stream.flush()])
    assert list(streamed.index) == list(expected.index) and list(streamed) == list(expected)
    np.testing.assert_allclose(streamed, expected, atol=0.1)


def test_every_spelling_of_a_time(model):
    noon = datetime(2024, 3, 4, 12, tzinfo=timezone.utc)
    times = [noon, noon.timestamp(), np.int64(noon.timestamp()), "2024-03-04T13:00+01:00", pd.Timestamp(noon)]
    times += [np.datetime64("2024-03-04T12:00", "ns"), datetime(2024, 3, 4, 21), "2024-03-04 21:00:00"]
    for time in times:
        (row,) = push_readings(model.stream(timezone="Asia/Tokyo"), [(time, {"p": 434.0})])
        assert row["time"] == noon


def test_late_and_repeated_readings_are_counted(model):
    stream = model.stream()
    assert [len(stream.push(second, p=400)) for second in (600, 660, 660, 540, 720)] == [0, 2, 0, 0, 1]
    assert stream.dropped == 2


def test_names_of_inputs(model):
    def estimate_row(**values):
        (row,) = push_readings(model.stream(), [(0, values)])
        return row

    plain = estimate_row(p=400, q=50)
    assert estimate_row(**{"mains.p": 400, "mains.q": 50, "v": 230}) == plain
    assert estimate_row(p=400, q=None) == estimate_row(p=400) != plain
    for readings in ({"power": 400}, {"v": 230}, {}):
        with pytest.raises(wattsplit.InputError, match="the model reads mains.p, mains.q"):
            model.stream().push(0, **readings)


@pytest.mark.parametrize("time", [None, "noon", float("nan"), 1.7e12, pd.NaT, np.datetime64("NaT")])
def test_a_bad_time_is_refused(model, time):
    with pytest.raises(wattsplit.InputError, match="is not a time"):
        model.stream().push(time, p=400)


def test_coarse_readings_are_refused(model):
    stream = model.stream()
    with pytest.raises(wattsplit.InputError, match="15m apart"):
        for quarter in range(20):
            stream.push(900 * quarter, p=400)


def test_push_recovers_after_coarse_readings(model):
    stream = model.stream()
    rows = [row for index in range(10) for row in stream.push(900 * index, p=400, q=50)]
    with pytest.raises(wattsplit.InputError, match="15m apart"):
        for index in (10, 11):
            rows += stream.push(900 * index, p=400, q=50)
    seconds = [900 * index + 60 * minute for minute in range(1, 6)]
    rows += push_readings(stream, [(second, {"p": 700, "q": 50}) for second in seconds])
    assert [row["time"].timestamp() for row in rows] == [*range(0, 900 * index + 1, 900), *seconds]
    assert sum_estimates(rows[-1]) == pytest.approx(700, abs=0.1)


def test_the_first_period_is_the_mean_of_all_its_readings(model):
    watts = [100, 2000, 2000, 2000, 2000, 1500] + [300] * 6
    rows = push_readings(model.stream(), [(10 * index, {"p": p, "q": 50}) for index, p in enumerate(watts)])
    assert list(map(sum_estimates, rows)) == pytest.approx([1600, 300], abs=0.1)


@pytest.mark.parametrize(
    ("time", "values", "expected_note"),
    [
        ("2099-01-01T00:00:00Z", {"p": 9000, "q": 0}, "dropped 1 misdated row"),
        ("2024-03-0#", {"p": 9000, "q": 0}, "1 garbled row"),
        (None, {"p": "4#4", "q": "?"}, "1 garbled row"),
    ],
)
def test_a_faulty_reading_is_dropped_and_counted(model, home, time, values, expected_note):
    readings = list_readings(home[:100])
    faulty_reading = (time or home.time[49] + np.timedelta64(30, "s"), values)
    stream = model.stream()
    rows = push_readings(stream, [*readings[:50], faulty_reading, *readings[50:]])
    assert len(rows) == 100 and rows == push_readings(model.stream(), readings)
    assert stream.dropped == 1
    assert [note for note in stream.notes if expected_note in note]


@pytest.mark.parametrize("row_count", [3, 100])
def test_kilowatts_are_refused(model, home, row_count):
    stream = model.stream()
    with pytest.raises(wattsplit.InputError, match="probably in kW"):
        for time, values in list_readings(home[:row_count]):
            assert stream.push(time, p=values["p"] / 1000, q=values["q"] / 1000) == []
        stream.flush()


def test_other_needs_the_mains_if_the_model_does_not_read_it(home):
    model = wattsplit.train(home, inputs=["i"], appliances=["fridge"], steps=2)
    rows = home[:20]
    columns = list(zip(rows.time, rows["mains.i"], rows["mains.p"], strict=True))
    without_mains = push_readings(model.stream(), [(time, {"i": i}) for time, i, _ in columns])
    with_mains = push_readings(model.stream(), [(time, {"i": i, "p": p}) for time, i, p in columns])
    assert list(without_mains[0]) == ["time", "fridge"]
    assert list(with_mains[0]) == ["time", "fridge", "other"]
    np.testing.assert_allclose(frame_of(with_mains), model.split(rows).to_pandas(), atol=0.1)


def test_the_timezone_option_precedes_the_mapping_and_the_mapping_the_model(home, tmp_path):
    model = wattsplit.train(home, inputs=["p"], steps=2, timezone="Asia/Tokyo")
    frame = home[:10].to_pandas()[["mains.p"]].tz_localize(None)
    frame.to_csv(tmp_path / "local.csv")
    mapping = tmp_path / "mapping.toml"
    mapping.write_text("timezone = 'Asia/Dubai'\n")
    for options, offset_hours in [
        ({}, 9),
        ({"mapping": mapping}, 4),
        ({"mapping": mapping, "timezone": "Asia/Bangkok"}, 7),
    ]:
        estimate = model.split(tmp_path / "local.csv", **options)
        assert estimate.time[0] == home.time[0] - np.timedelta64(timedelta(hours=offset_hours))
        pd.testing.assert_frame_equal(
            model.split(frame, **options).reset_index(drop=True), estimate.to_pandas().reset_index(drop=True)
        )
