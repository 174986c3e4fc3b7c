"""ONNX Runtime on what `export` writes, against `split` in f32."""

import json
import os
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from command_line import said as wattsplit

UCI = Path(os.environ["WATTSPLIT_DATA"]) / "homes/uci"
WATTS = 0.1
onnxruntime.disable_telemetry_events()


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("uci").symlink_to(UCI)


@pytest.fixture(scope="session")
def uci():
    """The longest stretch of the test data that has no gap."""
    table = pd.read_csv(UCI / "test.csv.gz").dropna()
    stretch = (pd.to_datetime(table["time"]).diff() != pd.Timedelta("60s")).cumsum()
    return table[stretch == stretch.mode()[0]]


class Exported:
    def __init__(self, flags=""):
        wattsplit(f"export model -o model.onnx {flags}")
        onnx.checker.check_model("model.onnx", full_check=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession("model.onnx", options)
        self.shapes = {given.name: given.shape for given in self.session.get_inputs()}
        described = self.session.get_modelmeta().custom_metadata_map
        self.about = {key: json.loads(text) for key, text in described.items()}

    def feed(self, table):
        local = pd.to_datetime(table["time"]).dt.tz_convert(self.about["timezone"]).dt
        columns = {
            "mains": lambda: table[self.about["inputs"]],
            "clock": lambda: local.hour * 3600 + local.minute * 60 + local.second,
        }
        return {name: get().to_numpy(np.float32) for name, get in columns.items() if name in self.shapes}

    def batch(self, feed):
        return self.session.run(["estimate"], feed)[0]

    def steps(self, feed, skip=0):
        """The state counts its steps in its first float. After 1,024 of them, that is put on by `skip`."""
        state, estimates = np.zeros(self.shapes["state"], np.float32), []
        for row in range(len(feed["mains"])):
            now = {name: values[row : row + 1] for name, values in feed.items()}
            estimate, state = self.session.run(["estimate", "next_state"], now | {"state": state})
            estimates.append(estimate[0])
            state[0, 0] += skip * (row == 1_023)
        return np.array(estimates)[self.about["lookahead_rows"] :]

    def split(self, data):
        wattsplit(f"split model {data} --precision f32 -o estimate.csv")
        names = [name.removesuffix(".p") for name in self.about["appliances"]]
        return pd.read_csv("estimate.csv")[names].to_numpy()


def assert_close(estimates, expected, tolerance=WATTS):
    assert np.ptp(expected) > 100 * tolerance, "a model that estimates nothing proves nothing"
    np.testing.assert_allclose(estimates, expected, rtol=0, atol=tolerance, equal_nan=False)


@pytest.mark.parametrize(
    "flags, rows, steps",
    [
        ("--steps 150", None, 5_000),
        ("--steps 20 --lookahead 30m --inputs p --timezone Europe/Paris", 3_000, 1_000),
        ("--steps 20 --denoised --widths 24", 3_000, 1_000),
        ("--steps 20 --target q --widths 24", 3_000, 1_000),
        ("--model wavenilm --steps 3 --batch 1", 5_000, 700),
        ("--model wavenilm --steps 3 --batch 1 --widths 20 --inputs p,q,time --lookahead 5m", 3_000, 1_000),
    ],
)
def test_both_forms_give_what_split_gives(uci, flags, rows, steps):
    table = uci[:rows].assign(**{"kitchen.q": uci["mains.q"] / 2 - 80})
    if "--denoised" in flags:
        table["mains.p"] = table[["kitchen", "laundry", "water_heater"]].sum(axis=1)
    table.to_csv("test.csv", index=False)
    wattsplit(f"train {'test.csv' if '--target q' in flags else 'uci/train.csv.gz'} -o model {flags}")
    whole, single = Exported(), Exported("--step")
    expected = whole.split("test.csv")

    assert_close(whole.batch(whole.feed(table)), expected)
    estimates = single.steps(single.feed(table[:steps]))
    assert len(estimates) == steps - single.about["lookahead_rows"]
    assert_close(estimates, expected[: len(estimates)])


def test_a_stream_goes_on_past_what_a_float_can_count(uci):
    wattsplit("train uci/train.csv.gz -o model --steps 5 --widths 16")
    model = Exported("--step")
    feed = model.feed(uci[:2_500])
    np.testing.assert_array_equal(model.steps(feed, skip=2**24 - 2_048), model.steps(feed))


def test_a_batch_has_the_documented_names_and_any_length(uci):
    wattsplit("train uci/train.csv.gz -o model --steps 5 --inputs p,q --widths 16")
    model = Exported()
    assert model.shapes == {"mains": ["T", 2], "clock": ["T"]}
    assert [(given.name, given.shape) for given in model.session.get_outputs()] == [("estimate", ["T", 3])]
    assert model.about["appliances"] == ["kitchen", "laundry", "water_heater"]
    longest = model.batch(model.feed(uci[:300]))
    for rows in [1, 2, 15, 16, 17, 33, 257]:
        np.testing.assert_allclose(model.batch(model.feed(uci[:rows])), longest[:rows], rtol=0, atol=WATTS)


@pytest.mark.parametrize(
    "flags",
    ["", "--image pq --lookahead 3m", "--image rec,gaf --inputs s --frame-width 12 --square-kernels"],
)
def test_the_cnn_takes_what_image_draws(uci, flags):
    uci[:300].to_csv("test.csv", index=False)
    wattsplit(f"train uci/train.csv.gz -o model --model cnn --steps 5 {flags}")
    wattsplit("image test.csv --model model -o images.npy")
    model = Exported()
    estimates = model.batch(model.feed(uci[:300]) | {"images": np.load("images.npy")})
    # Past the end, `split` draws new frames of the held reading, and the graph holds the last image.
    known = 300 - model.about["lookahead_rows"]
    assert estimates.shape == (300, 3)
    assert_close(estimates[:known], model.split("test.csv")[:known])


def test_the_cnn_on_waveforms():
    wattsplit("simulate -o home.wav --days 0.25")
    wattsplit("train home.wav --labels home.labels.csv -o model --image pq --steps 3 --batch 8")
    wattsplit("image home.wav --model model -o images.npy")
    model = Exported()
    assert_close(model.batch({"images": np.load("images.npy")}), model.split("home.wav"))


def test_what_has_no_graph_is_refused(uci):
    uci[:2_000].to_csv("home.csv", index=False)
    wattsplit("train home.csv -o sshmm --model sshmm")
    wattsplit("train home.csv -o cnn --model cnn --steps 1 --frame-width 8")
    Path("out.onnx").write_text("precious")
    for line, cause in [
        ("export sshmm -o out.onnx", "not a neural network"),
        ("export cnn --step -o out.onnx", "no one-step form"),
        ("export home.csv -o out.onnx", "home.csv"),
        ("export cnn -o cnn", "would replace the input file"),
        ("image home.csv --model sshmm -o out.npy", "reads no images"),
    ]:
        assert cause in wattsplit(line, status=2)
    assert Path("out.onnx").read_text() == "precious"
