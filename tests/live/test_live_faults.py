"""What the service survives."""

import random
import resource
import subprocess
import time

import pytest
from live_rig import (
    DISCOVERY,
    METER,
    STATUS,
    Broker,
    Client,
    assert_same_estimates,
    assert_totals_never_fall,
    stamp,
    wait_for,
)

RECORDING = METER + 'record = "days"'


def test_after_a_kill_it_comes_back_warm(rig, model, home):
    rig.configure(model=model)
    for first, end in [(0, 4000), (4000, 4007), (4007, 4300)]:
        service = rig.start()
        rig.client.replay(home[first:end])
        states = rig.client.states(until=home[end - 1]["time"])
        service.stop()
        wait_for(lambda: rig.client.last(STATUS) == "offline")
    assert_same_estimates(states, rig.split(home[:4300]))


def test_totals_never_fall_whenever_it_is_killed(rig, model, home):
    rig.configure(RECORDING, model=model)
    moments = random.Random(3)
    for turn in range(20):
        service = rig.start()
        # Each turn repeats rows of the one before, which must not be counted again.
        rig.client.replay(home[max(turn * 280 - 50, 0) : (turn + 1) * 280])
        time.sleep(moments.uniform(0, 0.05))
        service.stop()
    rig.start()
    rig.client.replay(home[5900:])
    states = rig.client.states(until=home[-1]["time"])

    times = [state["time"] for state in states]
    assert times == sorted(set(times)) and len(times) > 100
    assert_totals_never_fall(states)
    assert all(float(row["mains.p"]) > 0 for row in wait_for(rig.recording))


def test_a_kill_loses_neither_the_recording_nor_the_open_interval(rig, model):
    rows = [{"time": stamp(1_709_251_200 + second), "mains.p": 100.0 * second} for second in range(60)]
    rig.configure(RECORDING, model=model)
    service = rig.start()
    rig.client.replay(rows[:40])
    time.sleep(3)
    service.stop()
    assert [row["time"] for row in rig.recording()] == [row["time"] for row in rows[:40]]

    rig.start()
    rig.client.replay(rows[40:])
    (state,) = rig.client.states(until=rows[0]["time"])
    assert sum(value for key, value in state.items() if key.endswith("_power")) == pytest.approx(
        2950, abs=0.1
    )


def test_it_survives_the_broker_restarting(rig, model, home):
    rig.configure(model=model)
    service = rig.start()
    rig.client.replay(home[:100])
    before = rig.client.states(until=home[99]["time"])
    rig.client.stop()
    rig.broker.stop()
    wait_for(lambda: service.get("/healthz")[0] == 503)

    rig.broker.start()
    rig.client = rig.keep(Client(rig.broker.port))
    wait_for(lambda: rig.client.last(STATUS) == "online" and rig.client.last(DISCOVERY))
    rig.client.replay(home[100:200])
    assert_same_estimates(before + rig.client.states(until=home[199]["time"]), rig.split(home[:200]))
    assert service.get("/healthz") == (200, "ok\n")


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_full_disk_holds_the_totals_and_nothing_else(rig, model, home, is_killed):
    def limit_files(size):
        resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    rig.configure(RECORDING, model=model)
    service = rig.start()
    rig.client.replay(home[:100])
    stored = rig.client.states(until=home[99]["time"])[-1]
    wait_for(lambda: len(rig.recording()) == 100)
    limit_files(10)
    rig.client.replay(home[100:200])
    states = rig.client.states(until=home[199]["time"])
    expected = rig.split(home[:300])
    assert_same_estimates(states, expected[:200])
    assert states[-1]["heater_energy"] == stored["heater_energy"]
    assert service.get("/healthz")[0] == 503
    service.says("2024-03-01.csv: cannot write it")

    if is_killed:
        service.stop()
        service = rig.start()
    limit_files(resource.RLIM_INFINITY)
    rig.client.replay(home[200:300])
    states = rig.client.states(until=home[299]["time"])
    assert_totals_never_fall(states)
    wait_for(
        lambda: service.get("/healthz")[0] == 200 and len(rig.recording()) == (200 if is_killed else 300)
    )
    if not is_killed:
        kwh = sum(float(row["heater"]) for row in expected) / 60_000
        assert states[-1]["heater_energy"] == pytest.approx(kwh, abs=0.001)


def test_a_second_copy_refuses_to_start(rig, model):
    rig.configure(model=model)
    first = rig.start()
    second = rig.launch()
    second.says("already running on this state")
    assert second.process.wait() == 2
    assert first.metric("connections_total") == 1


def test_a_missing_model_or_input_stops_the_start(rig, model):
    for meters, given, expected in [
        (METER, None, "home.safetensors"),
        (METER.replace("p =", "s ="), model, "mains.p"),
    ]:
        rig.configure(meters, model=given)
        service = rig.launch()
        service.says(expected)
        assert service.process.wait() == 2


def test_bad_messages_are_counted_and_do_no_harm(rig, model, home):
    rig.configure(RECORDING, model=model)
    rig.client.send("meter", {"time": home[500]["time"], "watts": 9000}, retain=True).wait_for_publish()
    service = rig.start()
    for index, row in enumerate(home[:100]):
        rig.client.replay([row])
        if index % 20 == 10:
            for when in [home[index - 3]["time"], row["time"], "2099-01-01T00:00:00Z", home[5000]["time"]]:
                rig.client.send("meter", {"time": when, "watts": 9000})
            for payload in [b"\xff\xfe", '{"time":', {"time": home[index + 1]["time"], "watts": 1e30}]:
                rig.client.send("meter", payload)
            rig.client.send("meter", b" " * 20_000_000)

    assert_same_estimates(rig.client.states(until=home[99]["time"]), rig.split(home[:100]))
    counts = {"retained": 1, "late": 5, "duplicate": 5, "clock_jump": 10, "malformed": 15, "oversized": 5}
    assert {reason: service.metric("dropped_total", reason=reason) for reason in counts} == counts
    assert service.metric("connections_total") == 1
    wait_for(lambda: [row["time"] for row in rig.recording()] == [row["time"] for row in home[:100]])


def test_tls_is_verified_and_the_password_is_never_logged(rig, model):
    def run(command):
        subprocess.run(command.split(), cwd=rig.folder, check=True, capture_output=True)

    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    run(f"{new} -subj /CN=ours -keyout ours.key -out ours.pem")
    run(f"{new} -subj /CN=theirs -keyout theirs.key -out theirs.pem")
    extensions = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    run(
        f"{new} -subj /CN=broker -CA ours.pem -CAkey ours.key {extensions} -keyout broker.key -out broker.pem"
    )
    run("mosquitto_passwd -b -c users me hunter2")
    files = {"certfile": "broker.pem", "keyfile": "broker.key", "password_file": "users"}
    broker = rig.keep(
        Broker(rig.folder, "\n".join(f"{key} {rig.folder / name}" for key, name in files.items()))
    )
    (rig.folder / "secret").write_text("hunter2\n")

    for host, lines, password, expected in [
        ("127.0.0.1", 'ca_file = "ours.pem"', "hunter2", "connected to"),
        ("127.0.0.1", 'ca_file = "ours.pem"\npassword_file = "secret"', "", "connected to"),
        ("127.0.0.1", 'ca_file = "ours.pem"', "hunter3", "refuses the login"),
        ("127.0.0.1", 'ca_file = "theirs.pem"', "hunter2", "certificate"),
        ("127.0.0.1", "", "hunter2", "certificate"),
        ("localhost", 'ca_file = "ours.pem"', "hunter2", "certificate"),
    ]:
        rig.configure(model=model, mqtt=f'url = "mqtts://{host}:{broker.port}"\nusername = "me"\n{lines}')
        service = rig.launch({"WATTSPLIT_MQTT_PASSWORD": password})
        service.says(expected)
        shown = [service.get(path)[1] for path in ["/status.json", "/healthz", "/metrics"]]
        assert (shown[1] == "ok\n") == (expected == "connected to")
        service.stop(signal=15)
        assert "hunter" not in "".join(service.lines + shown)
