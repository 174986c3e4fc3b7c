"""The live service against Mosquitto: memory and latency for one meter, and a fleet in real time."""

import json
import os
import socket
import statistics
import subprocess
import tempfile
import threading
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from harness import BINARY, FOLDER, job, program, simulated, wattsplit

MINUTE = 1_709_251_200


def packet(kind: int, body: bytes) -> bytes:
    length, header = len(body), bytearray([kind])
    while length >= 128:
        length, low = divmod(length, 128)
        header.append(low | 128)
    return bytes([*header, length]) + body


def text(value: str) -> bytes:
    return len(value).to_bytes(2) + value.encode()


def reading(meter: int, second: int) -> bytes:
    watts = 200 + (meter * 7 + second * 13) % 2000
    return packet(0x30, text(f"meters/{meter}") + b'{"time":%d,"watts":%d}' % (second, watts))


class Client:
    """A bare MQTT client. A library's costs more than the service does, and shares its two cores."""

    def __init__(self, port: int, topic: str) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=60)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.stream = self.socket.makefile("rb")
        self.socket.sendall(packet(0x10, text("MQTT") + b"\x04\x02\0\0" + text("")))
        self.receive()
        self.socket.sendall(packet(0x82, b"\0\1" + text(topic) + b"\0"))
        self.receive()

    def receive(self) -> bytes:
        """The next packet, after its topic."""
        length, shift = 0, 0
        self.stream.read(1)
        while (byte := self.stream.read(1)[0]) >= 128:
            length, shift = length | (byte & 127) << shift, shift + 7
        body = self.stream.read(length | byte << shift)
        return body[2 + int.from_bytes(body[:2]) :]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


@contextmanager
def running(*command: str | Path) -> Iterator[int]:
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            yield process.pid
        finally:
            process.kill()


class Service:
    def __init__(self, pid: int, broker_port: int, page_port: int) -> None:
        self.pid, self.broker_port, self.page_port = pid, broker_port, page_port

    def peak_megabytes(self) -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6

    def cpu_seconds(self) -> float:
        user, system = Path(f"/proc/{self.pid}/stat").read_text().split()[13:15]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def total(self, metric: str) -> int:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://127.0.0.1:{self.page_port}/metrics") as lines:
            return sum(
                int(line.split()[1]) for line in lines if line.startswith(f"wattsplit_{metric}".encode())
            )


@cache
def model() -> Path:
    """The default wattnet of six appliances, on one reading a minute."""
    path = FOLDER / "served.safetensors"
    wattsplit("train", simulated(30), "--inputs", "p", "--steps", 20, "-o", path).run()
    return path


@contextmanager
def serving(meters: int) -> Iterator[Service]:
    """Mosquitto with its default limits, and the service once every meter is ready."""
    os.environ["PATH"] += ":/usr/sbin"
    mosquitto, folder = program("mosquitto"), Path(tempfile.mkdtemp(dir=FOLDER))
    broker_port, page_port = free_port(), free_port()
    (folder / "mosquitto.conf").write_text(f"listener {broker_port} 127.0.0.1\nallow_anonymous true\n")
    config = f'[mqtt]\nurl = "mqtt://127.0.0.1:{broker_port}"\n[http]\nport = {page_port}\n'
    shared = f'model = "{model()}"\nfields = {{ time = "time", p = "watts" }}\n'
    config += "".join(f'[[meter]]\nname = "m{n}"\ntopic = "meters/{n}"\n{shared}' for n in range(meters))
    (folder / "service.toml").write_text(config)
    with running(mosquitto, "-c", folder / "mosquitto.conf"):
        time.sleep(0.5)
        status = Client(broker_port, "wattsplit/+/status")
        with running(BINARY, "serve", folder / "service.toml") as pid:
            status.receive()
            service = Service(pid, broker_port, page_port)
            while service.total("model_warm") < meters:
                time.sleep(1)
            yield service


@job("serve/one-meter")
def one_meter(periods: int = 2_000) -> dict[str, float]:
    """Latency is timed at the client, so it includes both trips through the broker."""
    with serving(1) as service:
        client = Client(service.broker_port, "wattsplit/m0/state")
        milliseconds = []
        for period in range(-1, periods):
            message = reading(0, MINUTE + 60 * period)
            began = time.perf_counter()
            client.socket.sendall(message)
            state = client.receive()
            milliseconds.append((time.perf_counter() - began) * 1e3)
            assert json.loads(state)["time"].endswith(f":{period % 60:02}:00Z")
            time.sleep(0.003)
        # The very first reading waits, since the meter's rhythm is not known yet.
        percentiles = statistics.quantiles(milliseconds[1:], n=100)
        return {"peak_mb": service.peak_megabytes(), "median_ms": percentiles[49], "p99_ms": percentiles[98]}


@job("serve/fleet")
def fleet(meters: int = 10_000, seconds: int = 30) -> dict[str, float]:
    """Every meter sends a reading a second, and all close their periods in the same second."""
    first = MINUTE - 10
    expected = meters * ((first + seconds) // 60 - first // 60)
    with serving(meters) as service:
        client = Client(service.broker_port, "wattsplit/+/state")
        client.socket.settimeout(seconds)
        states: list[bytes] = []

        def listen() -> None:
            with suppress(TimeoutError):
                states.extend(client.receive() for _ in range(expected))

        listener = threading.Thread(target=listen)
        listener.start()
        began, cpu_before = time.perf_counter(), service.cpu_seconds()
        for turn in range(seconds * 100):
            second, part = divmod(turn, 100)
            client.socket.sendall(
                b"".join(reading(meter, first + second) for meter in range(part, meters, 100))
            )
            time.sleep(max(began + (turn + 1) / 100 - time.perf_counter(), 0))
        listener.join()
        elapsed = time.perf_counter() - began
        cores = (service.cpu_seconds() - cpu_before) / elapsed
        return {
            "readings_per_second": meters * seconds / elapsed,
            "readings_lost": meters * seconds - service.total("readings_total"),
            "estimates_lost": expected - len(states),
            "cores": cores,
            "peak_mb": service.peak_megabytes(),
        }
