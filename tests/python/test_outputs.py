"""No call replaces a file that its result was computed from, or a write-protected file."""

import shutil
from pathlib import Path

import pytest
import wattsplit

ROW_COUNT = 1440


@pytest.fixture(autouse=True)
def input_directory(home, model_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("data", "models"):
        Path(name).mkdir()
    home[:ROW_COUNT].write("data/a.csv")
    shutil.copy(model_file, "models/a.safetensors")
    Path("mapping.toml").write_text("timezone = 'UTC'\n")
    Path("link.csv").symlink_to("data/a.csv")


def assert_rejected(write_output, path, expected_message):
    content = Path(path).read_bytes()
    with pytest.raises(wattsplit.InputError, match=expected_message):
        write_output(path)
    assert Path(path).read_bytes() == content


@pytest.mark.parametrize(
    ("write_output", "path"),
    [
        (lambda path: wattsplit.report("data/a.csv", out=path), "data/a.csv"),
        (lambda path: wattsplit.report(wattsplit.simulate(1), "data", out=path), "link.csv"),
        (lambda path: wattsplit.report(wattsplit.read("data/a.csv"), out=path), "data/a.csv"),
        (lambda path: wattsplit.read("data", period="1h").write(path), "data/a.csv"),
        (lambda path: wattsplit.read("link.csv")[:10][["fridge"]].between().write(path), "data/a.csv"),
        (lambda path: wattsplit.read("data", mapping="mapping.toml").write(path), "mapping.toml"),
        (lambda path: wattsplit.load("models/a.safetensors").split("data").write(path), "data/a.csv"),
        (lambda path: wattsplit.split("models", "data")["a"].write(path), "models/a.safetensors"),
        (lambda path: wattsplit.load(path).export(path), "models/a.safetensors"),
        (lambda path: wattsplit.train(path, model="sshmm").save(path), "data/a.csv"),
        (lambda path: wattsplit.train("data", steps=1).export(path), "link.csv"),
        (lambda path: wattsplit.train([wattsplit.read("data")], model="sshmm").save(path), "data/a.csv"),
        (lambda path: wattsplit.train("data", model="sshmm", mapping=path).save(path), "mapping.toml"),
        (lambda path: wattsplit.report("data/a.csv", out=path, mapping=path), "mapping.toml"),
    ],
)
def test_an_input_is_not_replaced(write_output, path):
    assert_rejected(write_output, path, "would replace the input file")


def test_a_write_protected_file_is_not_replaced(home, model):
    path = Path("kept.csv")
    path.write_text("earlier")
    path.chmod(0o444)
    for write_output in (
        home.write,
        model.save,
        model.export,
        lambda out: wattsplit.report("absent", out=out),
    ):
        assert_rejected(write_output, path, "write-protected")


def test_an_earlier_output_and_a_loaded_model_can_be_replaced():
    model = wattsplit.load("models/a.safetensors")
    model.save("models/a.safetensors")
    Path("estimate.csv").write_text("earlier")
    model.split("data").write("estimate.csv")
    assert len(wattsplit.read("estimate.csv")) == ROW_COUNT


def test_an_estimate_in_an_input_directory_is_not_read_as_measurements(model):
    estimate = model.split("data")
    with pytest.raises(wattsplit.InputError, match="would be read as measurements"):
        estimate[["fridge"]].write("data/estimate.csv")
    estimate[["fridge"]].write("estimate.csv")
    estimate.write("data/estimate.csv")
    assert wattsplit.read("data").to_pandas().equals(wattsplit.read("data/a.csv").to_pandas())


def test_a_trained_model_can_replace_an_earlier_model():
    wattsplit.train("data", continue_from="models/a.safetensors", steps=1).save("models/a.safetensors")
    for _ in range(2):
        wattsplit.train("data", model="sshmm").save("data/model.safetensors")


def test_a_meter_without_a_model_is_reported_in_spite_of_quiet(caplog):
    shutil.copy("data/a.csv", "data/b.csv")
    assert list(wattsplit.split("models", "data", quiet=True)) == ["a"]
    assert "left out meter 'b': it has no model" in caplog.text
