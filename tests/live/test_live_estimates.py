"""What the service publishes."""

import csv
import gzip
import json
import os
import random
import re
import shutil
import time
from datetime import datetime
from pathlib import Path

import jinja2
import pytest
from command_line import output as wattsplit
from live_rig import (
    AVAILABILITY,
    DISCOVERY,
    METER,
    STATE,
    STATUS,
    assert_same_estimates,
    assert_totals_never_fall,
    read_csv,
    stamp,
    wait_for,
)

BARE_METER = '[[meter]]\nname = "home"\nmodel = "home.safetensors"\ntopic = "meter"\n'


def test_replaying_uci_gives_what_split_gives(rig):
    uci, model = Path(os.environ["WATTSPLIT_DATA"]) / "homes/uci", rig.folder / "home.safetensors"
    wattsplit("train", uci / "train.csv.gz", "-o", model, "--steps", 50, "--inputs", "p,q")
    wattsplit("split", model, uci / "test.csv.gz", "-o", rig.folder / "split.csv")
    expected = read_csv(rig.folder / "split.csv")
    rig.configure(METER.replace('p = "watts"', 'p = "p", q = "q"'), page=False)
    rig.start()
    with gzip.open(uci / "test.csv.gz", "rt") as file:
        for row in csv.DictReader(file):
            rig.client.send("meter", {"time": row["time"], "p": row["mains.p"], "q": row["mains.q"]})
    states = rig.client.states(until=expected[-1]["time"])

    assert len(states) > 50_000
    assert_same_estimates(states, expected)
    assert_totals_never_fall(states)
    for name in expected[0].keys() - {"time"}:
        kwh = sum(max(float(row[name]), 0) for row in expected) / 60_000
        assert states[-1][f"{name}_energy"] == pytest.approx(kwh, abs=0.01)


@pytest.mark.parametrize("step, jitter", [(60, 0.001), (60, 5), (10, 2), (1, 0)])
def test_jitter_and_fine_readings_are_gridded_as_in_a_file(rig, model, step, jitter):
    noise = random.Random(step)
    times = [1_709_251_200 + row * step + noise.uniform(-jitter, jitter) for row in range(1200)]
    rows = [{"time": stamp(seconds), "mains.p": noise.randrange(3000)} for seconds in times]
    rig.configure(model=model)
    service = rig.start()
    rig.client.replay(rows)
    expected = rig.split(rows)[:-1]

    wait_for(lambda: len(rig.client.texts(STATE)) >= len(expected))
    assert_same_estimates(rig.client.states()[: len(expected)], expected)
    assert service.metric("model_restarts_total") == service.metric("missed_periods_total") == 0


def test_look_ahead_is_flushed_by_silence_and_carries_on_after_it(rig, train, home):
    rig.configure(METER + 'timeout = "1s"', model=train(home, "--lookahead", "10m"))
    rig.start()
    rig.client.replay(home[:100])
    assert_same_estimates(rig.client.states(until=home[99]["time"]), rig.split(home[:100]))
    rig.client.replay(home[100:200])
    assert_same_estimates(rig.client.states(until=home[199]["time"])[100:], rig.split(home[:200])[100:])


def test_discovery_describes_sensors_that_the_energy_dashboard_takes(rig, model, home):
    rig.configure(model=model, page=False)
    service = rig.start()
    rig.client.replay(home[:120])
    state = rig.client.states(until=home[119]["time"])[-1]
    config = json.loads(rig.client.last(DISCOVERY))
    components = config["components"]
    values = {
        key: jinja2.Template(c["value_template"]).render(value_json=state) for key, c in components.items()
    }

    assert config["device"]["identifiers"] and config["origin"]["name"] == "wattsplit"
    assert [rig.client.last(entry["topic"]) for entry in config["availability"]] == ["online", "online"]
    assert len({component["unique_id"] for component in components.values()}) == len(components) == 8
    assert {component["state_topic"] for component in components.values()} == {STATE}
    assert values["heater_on"] == "ON" and float(values["heater_power"]) > 1000
    for name in ["fridge", "heater", "other"]:
        power, energy = (components[f"{name}_{kind}"] for kind in ["power", "energy"])
        keys = ["platform", "device_class", "state_class", "unit_of_measurement"]
        assert [power[key] for key in keys] == ["sensor", "power", "measurement", "W"]
        assert [energy[key] for key in keys] == ["sensor", "energy", "total_increasing", "kWh"]
        assert float(values[f"{name}_energy"]) == state[f"{name}_energy"]

    rig.client.send("homeassistant/status", "online")
    wait_for(lambda: len(rig.client.texts(DISCOVERY)) == 2)
    assert service.stop(signal=15) == 0
    wait_for(lambda: rig.client.last(STATUS) == "offline")


def test_names_stay_inside_topics_ids_and_templates(rig, train, home):
    names = ["a/#+b", "a___b", "{{ 7*7 }}'", "2nd Kühl"]
    rows = [
        {"time": row["time"], "mains.p": row["mains.p"]} | dict.fromkeys(names, row["heater"]) for row in home
    ]
    rig.configure(METER.replace('"home"', '"../Flat #1/+"'), model=train(rows))
    rig.start()
    rig.client.replay(home[:3])
    state = rig.client.states(until=home[2]["time"], topic="wattsplit/___flat__1__/state")[-1]
    components = json.loads(rig.client.last("homeassistant/device/wattsplit-___flat__1__/config"))[
        "components"
    ]

    assert all(re.fullmatch(r"[\w-]+/[\w-]+/[\w/-]+", topic, re.ASCII) for topic in rig.client.heard)
    assert len(components) == 3 * len(names) + 2
    for key, component in components.items():
        assert re.fullmatch(r"[\w-]+", component["unique_id"], re.ASCII)
        assert jinja2.Template(component["value_template"]).render(value_json=state) == str(state[key])


def test_a_silent_meter_is_unavailable_and_adds_no_energy(rig, fast_model):
    def report(count, pause):
        for _ in range(count):
            rig.client.send("meter", "3600")
            time.sleep(pause)

    def seconds_of(states):
        return [datetime.fromisoformat(state["time"]).timestamp() for state in states]

    rig.configure(BARE_METER, model=fast_model)
    rig.start()
    assert rig.client.last(AVAILABILITY) == "offline"
    report(4, pause=0.6)
    wait_for(lambda: rig.client.texts(AVAILABILITY) == ["offline", "online", "offline"])
    before = seconds_of(rig.client.states())
    assert len(before) > 6 and round((before[-1] - before[0]) / 0.2) == len(before) - 1, (
        "skipped periods are filled"
    )

    report(3, pause=0.2)
    wait_for(lambda: len(rig.client.states()) > len(before))
    last, resumed = rig.client.states()[len(before) - 1 :][:2]
    assert rig.client.last(AVAILABILITY) == "online"
    assert seconds_of([resumed])[0] - before[-1] > 2
    for name in ["fridge", "heater", "other"]:
        one_period = max(resumed[f"{name}_power"], 0) * 0.2 / 3.6e6
        assert resumed[f"{name}_energy"] - last[f"{name}_energy"] == pytest.approx(one_period, abs=2e-6)


def test_a_deferrable_load_that_starts_in_peak_hours_is_an_event(rig, model, home):
    rig.configure(METER + 'peak = { hours = ["05:00-07:00"], appliances = ["heater"] }', model=model)
    rig.start()
    rig.client.replay(home[:700])
    rig.client.states(until=home[699]["time"])

    (event,) = rig.client.states(topic="wattsplit/home/event")
    assert (event["event_type"], event["appliance"]) == ("peak_start", "heater")
    assert event["time"].startswith("2024-03-01T05:4")
    assert json.loads(rig.client.last(DISCOVERY))["components"]["peak_start"]["event_types"] == ["peak_start"]


def test_record_train_and_go_live_without_a_restart(rig, model, home):
    plug = (
        '[[meter.plug]]\nname = "heater"\ntopic = "plug"\npreset = "zigbee2mqtt"\nfields.time = "last_seen"'
    )
    rig.configure(f'{METER}record = "days"\n{plug}')
    service = rig.start()
    for row, previous in zip(home[:3000], [{}] + home, strict=False):
        rig.client.replay([row])
        if row["heater"] != previous.get("heater"):
            rig.client.send("plug", {"last_seen": row["time"], "power": row["heater"]})
    wait_for(lambda: service.metric("recorded_rows_total") == 3000)
    recorded = [(row["time"], float(row["mains.p"]), int(row["heater"])) for row in rig.recording()]
    assert recorded == [(row["time"], row["mains.p"], row["heater"]) for row in home[:3000]]
    assert len(list((rig.folder / "days").glob("*.csv"))) == 3 and not rig.client.texts(DISCOVERY)

    path = rig.folder / "home.safetensors"
    wattsplit("train", rig.folder / "days", "-o", path, "--steps", 2)
    wait_for(lambda: rig.client.texts(DISCOVERY))
    rig.client.replay(home[3000:3100])
    expected = rig.split(home[3000:3200])
    rig.client.states(until=home[3099]["time"])

    path.write_bytes(path.read_bytes()[:1000])
    service.says("ignoring the changed model file")
    rig.client.replay(home[3100:3200])
    assert_same_estimates(rig.client.states(until=home[3199]["time"]), expected)

    shutil.copy(model, path)
    wait_for(lambda: "fridge_power" in rig.client.last(DISCOVERY))
    rig.client.replay(home[3200:3300])
    states = rig.client.states(until=home[3299]["time"])
    assert_same_estimates(states[200:], rig.split(home[3000:3300])[200:])
    assert_totals_never_fall(states)
