"""Living in a Python process: errors, threads, forks, Ctrl-C, progress and pickles."""

import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import wattsplit

FOREVER = {"steps": 10**9, "widths": [16], "depth": 2}


@pytest.fixture(autouse=True)
def ctrl_c_interrupts():
    """A shell starts background jobs with Ctrl-C ignored, and the tests of it would never end."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda home, model: wattsplit.read("absent.csv"), "absent.csv: cannot read it"),
        (lambda home, model: wattsplit.load(b"nonsense"), "not a usable model"),
        (lambda home, model: wattsplit.train(home, appliances=["toaster"]), "choose among fridge"),
        (lambda home, model: wattsplit.train(home, model="lstm"), "'lstm' for 'model='"),
        (lambda home, model: wattsplit.train(home, steps=-1), "'-1' for 'steps='"),
        (lambda home, model: wattsplit.train(home, lookahead=30), "give it a unit"),
        (lambda home, model: wattsplit.train(home, model="wattnet", image="rec"), "add model='cnn'"),
        (lambda home, model: wattsplit.train(home[:3]), "too little data"),
        (lambda home, model: wattsplit.train(home, continue_from=model, model="cnn"), "keeps its kind"),
        (lambda home, model: wattsplit.train([]), "no data"),
        (lambda home, model: model.split(home[["mains.p"]]), "reads mains.q"),
        (lambda home, model: model.split(home[:0]), "no row has a reading"),
        (lambda home, model: model.split(home.to_pandas()[:0]), "no readings"),
        (lambda home, model: model.split(wattsplit.read(home, period="1h")), "period='1h'"),
        (lambda home, model: model.split(pd.DataFrame({"mains": [1.0, 2.0]})), "time"),
        (lambda home, model: model.split({"time": home.time, "mains": [1.0]}), "differ in length"),
        (
            lambda home, model: model.split({"time": home.time[:3], "mains": ["1", "lots", "lots"]}),
            'row 2: .*"lots"',
        ),
        (lambda home, model: model.split(np.ones((5, 2))), "time of day"),
        (lambda home, model: model.split(np.ones((5, 3)), time=home.time[:5]), "mains.p, mains.q"),
        (lambda home, model: model.save("absent/model.safetensors"), "a folder that exists"),
        (lambda home, model: wattsplit.image(np.ones((2, 9)), "pq"), "needs the voltage"),
        (lambda home, model: wattsplit.image(np.ones((2, 9, 3)), "pq"), "shape"),
        (lambda home, model: wattsplit.image([[1, np.nan, 3]], "gaf"), "frame 0 has a sample that is NaN"),
        (lambda home, model: wattsplit.image(np.ones((1, 5000)), "gaf"), "3 to 1024"),
    ],
)
def test_bad_input_names_its_cause_in_pythons_terms(home, model, call, message):
    with pytest.raises(wattsplit.InputError, match=message) as raised:
        call(home, model)
    assert " --" not in str(raised.value)
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)


def test_wrong_types_and_keywords(home):
    with pytest.raises(TypeError, match="did you mean 'time_limit'"):
        wattsplit.train(home, timelimit="1s")
    with pytest.raises(TypeError, match="int is not data"):
        wattsplit.train(7)


def test_notes_are_logged_unless_quiet(home, caplog):
    twice = pd.concat([home.to_pandas()] * 2)
    wattsplit.read(twice, quiet=True)
    assert not caplog.messages
    wattsplit.read(twice)
    assert caplog.messages == [f"note: dropped {len(home)} duplicate rows"]


def test_a_model_pickles(model, home):
    copy = pickle.loads(pickle.dumps(model))
    assert (copy.card, copy.summary, copy.history) == (model.card, model.summary, model.history)
    assert copy.split(home).to_pandas().equals(model.split(home).to_pandas())


def test_continuing_adds_an_appliance(model, model_file, home):
    for earlier in (model, model_file):
        later = wattsplit.train(home[["mains.p", "mains.q", "oven"]], continue_from=earlier, steps=2)
        assert later.appliances == [*model.appliances, "oven"]


def test_threads_share_a_model(model, home):
    days = [home[start : start + 1440] for start in range(0, len(home), 360)]
    with ThreadPoolExecutor(4) as pool:
        for day, estimate in zip(days, pool.map(model.split, days), strict=True):
            np.testing.assert_array_equal(estimate["fridge"], model.split(day)["fridge"])


def test_python_and_other_calls_run_during_training(model, home):
    seen = []

    def watch(progress):
        seen.append(progress)
        if progress.step:
            with ThreadPoolExecutor(1) as pool:
                raise LookupError(len(pool.submit(model.split, home).result()))

    with pytest.raises(LookupError, match=str(len(home))):
        wattsplit.train(home, progress=watch, **FOREVER)
    assert 0 < seen[-1].share < 1 and seen[-1].seconds > 0


def test_drawing_releases_the_gil():
    frames, turns, is_done = np.ones((200, 512)), [0], threading.Event()

    def count():
        while not is_done.is_set():
            turns[0] += 1
            time.sleep(0)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(60)
    counter = threading.Thread(target=count)
    counter.start()
    frames, before = frames.astype(np.float32), turns[0]
    wattsplit.image(frames, "gaf")
    after = turns[0]
    is_done.set()
    sys.setswitchinterval(interval)
    assert after > before


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_works(model, home):
    expected = model.split(home)["fridge"]
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(model.split, [home]).get(60)["fridge"], expected)


def press_ctrl_c(progress):
    if progress.share:
        os.kill(os.getpid(), signal.SIGINT)


def test_ctrl_c_keeps_the_best_model(home):
    with pytest.raises(wattsplit.Interrupted) as raised:
        wattsplit.train(home, progress=press_ctrl_c, **FOREVER)
    assert len(raised.value.model.split(home)) == len(home)


def test_ctrl_c_stops_splitting(model):
    years = wattsplit.simulate(3 * 365)[["mains.p", "mains.q"]]
    with pytest.raises(KeyboardInterrupt):
        model.split(years, progress=press_ctrl_c, threads=1)
    assert len(model.split(years[:10], threads=1)) == 10


def test_ctrl_c_stops_the_command(model_file):
    command = [sys.executable, "-m", "wattsplit", "stream", model_file]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        print("time,mains.p,mains.q\n2024-03-04T00:00:00Z,400,50", file=process.stdin, flush=True)
        assert process.stdout.readline().startswith("time,fridge")
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == -signal.SIGINT


def test_progress_is_shown_in_a_terminal(home, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    wattsplit.train(home, time_limit=2, widths=[16], depth=2)
    assert "training: " in capsys.readouterr().err


def test_the_example_draws_a_picture(home, tmp_path):
    home.write(tmp_path / "home.csv")
    script = Path(__file__).parents[2] / "examples/plot_home.py"
    subprocess.run(
        [sys.executable, script, "home.csv", "home.png", "--time-limit", "1s"], cwd=tmp_path, check=True
    )
    from matplotlib.image import imread

    red, _, blue, _ = imread(tmp_path / "home.png").transpose(2, 0, 1)
    assert (blue - red > 0.3).sum() > 2000, "the estimates' blue lines are missing"
