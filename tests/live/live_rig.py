"""A Mosquitto, a client and the service, each started by the test on a loopback port."""

import csv
import getpass
import json
import os
import shutil
import socket
import subprocess
import threading
import time
import urllib.error
import urllib.request
from datetime import UTC, datetime

import paho.mqtt.client as mqtt
from command_line import output as wattsplit
from prometheus_client.parser import text_string_to_metric_families

WATTSPLIT = os.environ["WATTSPLIT"]
STATE = "wattsplit/home/state"
AVAILABILITY = "wattsplit/home/availability"
STATUS = "wattsplit/wattsplit-home/status"
DISCOVERY = "homeassistant/device/wattsplit-home/config"
METER = """
[[meter]]
name = "home"
model = "home.safetensors"
topic = "meter"
fields = { time = "time", p = "watts" }
"""


def wait_for(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def stamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat().replace("+00:00", "Z")


def read_csv(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def write_csv(path, rows):
    with open(path, "w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def assert_same_estimates(states, rows):
    assert [state["time"] for state in states] == [row["time"] for row in rows]
    for state, row in zip(states, rows, strict=True):
        for name in row.keys() - {"time"}:
            assert abs(state[f"{name}_power"] - float(row[name])) <= 0.1, (name, row["time"])


def assert_totals_never_fall(states):
    for key in (key for key in states[0] if key.endswith("_energy")):
        totals = [state[key] for state in states if key in state]
        assert totals == sorted(totals), key


class Broker:
    def __init__(self, folder, settings="allow_anonymous true"):
        self.port = free_port()
        self.config = folder / f"mosquitto-{self.port}.conf"
        # The test's client is slower than a replay, and must not be the one that loses messages.
        general = f"user {getpass.getuser()}\nmax_queued_messages 1000000"
        self.config.write_text(f"{general}\nlistener {self.port} 127.0.0.1\n{settings}\n")
        self.start()

    def start(self):
        program = shutil.which("mosquitto", path=os.environ["PATH"] + ":/usr/sbin")
        self.process = subprocess.Popen([program, "-c", self.config], stderr=subprocess.DEVNULL)
        wait_for(self.is_listening)

    def is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def stop(self):
        self.process.kill()
        self.process.wait()


class Client:
    """Publishes readings, and keeps all that the service says."""

    def __init__(self, port):
        self.heard = {}
        subscribed = threading.Event()
        self.mqtt = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
        self.mqtt.on_message = lambda _, __, m: self.heard.setdefault(m.topic, []).append(m.payload.decode())
        self.mqtt.on_subscribe = lambda *_: subscribed.set()
        self.mqtt.connect("127.0.0.1", port)
        self.mqtt.subscribe([("wattsplit/#", 0), ("homeassistant/device/#", 0)])
        self.mqtt.loop_start()
        assert subscribed.wait(10)

    def send(self, topic, payload, retain=False):
        payload = json.dumps(payload) if isinstance(payload, dict) else payload
        return self.mqtt.publish(topic, payload, retain=retain)

    def replay(self, rows):
        for row in rows:
            self.send("meter", {"time": row["time"], "watts": float(row["mains.p"])})

    def texts(self, topic):
        return list(self.heard.get(topic, []))

    def last(self, topic):
        return self.heard.get(topic, [None])[-1]

    def states(self, until=None, topic=STATE):
        if until:
            wait_for(lambda: until in (self.last(topic) or ""), 120)
        return [json.loads(text) for text in self.texts(topic)]

    def stop(self):
        self.mqtt.disconnect()
        self.mqtt.loop_stop()


class Service:
    def __init__(self, config, port, env=None):
        self.url = f"http://127.0.0.1:{port}"
        self.lines = []
        command = [WATTSPLIT, "serve", config]
        self.process = subprocess.Popen(
            command, stderr=subprocess.PIPE, text=True, env=os.environ | (env or {})
        )
        self.reader = threading.Thread(target=lambda: self.lines.extend(self.process.stderr), daemon=True)
        self.reader.start()

    def says(self, text):
        return wait_for(lambda: any(text in line for line in self.lines))

    def get(self, path, **request):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(urllib.request.Request(self.url + path, **request)) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.get("/metrics")[1])
        samples = [sample for family in families for sample in family.samples]
        found = [
            s.value for s in samples if s.name == f"wattsplit_{name}" and labels.items() <= s.labels.items()
        ]
        assert len(found) == 1, name
        return found[0]

    def stop(self, signal=9):
        self.process.send_signal(signal)
        self.reader.join()
        return self.process.wait()


class Rig:
    def __init__(self, folder):
        self.folder = folder
        self.config = folder / "service.toml"
        self.page_port = free_port()
        self.running = []
        self.broker = self.keep(Broker(folder))
        self.client = self.keep(Client(self.broker.port))

    def keep(self, started):
        self.running.append(started)
        return started

    def configure(self, meters=METER, model=None, mqtt=None, page=True):
        mqtt = mqtt or f'url = "mqtt://127.0.0.1:{self.broker.port}"'
        http = f"[http]\nport = {self.page_port}" if page else ""
        self.config.write_text(f"[mqtt]\n{mqtt}\n{http}\n{meters}")
        if model:
            shutil.copy(model, self.folder / "home.safetensors")

    def launch(self, env=None):
        return self.keep(Service(self.config, self.page_port, {"TZ": "UTC"} | (env or {})))

    def start(self):
        """Returns once the service has subscribed, which it does before it says that it is online."""
        before = self.times_online()
        service = self.launch()
        wait_for(lambda: self.times_online() > before or service.process.poll() is not None)
        assert service.process.poll() is None, service.lines
        return service

    def times_online(self):
        return sum(
            self.client.texts(topic).count("online")
            for topic in list(self.client.heard)
            if "/status" in topic
        )

    def split(self, rows, model="home.safetensors"):
        write_csv(self.folder / "in.csv", rows)
        wattsplit("split", self.folder / model, self.folder / "in.csv", "-o", self.folder / "out.csv")
        return read_csv(self.folder / "out.csv")

    def recording(self):
        return [row for path in sorted((self.folder / "days").glob("*.csv")) for row in read_csv(path)]
