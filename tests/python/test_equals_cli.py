"""The same data and options give the same bits as the command line."""

import json
import typing

import numpy as np
import pandas as pd
import pytest
import wattsplit
from wattsplit import _options


def assert_same(ours, file):
    theirs = pd.read_parquet(file).set_index("time")
    pd.testing.assert_frame_equal(ours.to_pandas(), theirs, check_exact=True)


@pytest.mark.parametrize(
    ("options", "flags"),
    [
        (
            {
                "steps": 5,
                "seed": 3,
                "lookahead": "5m",
                "timezone": "Asia/Tokyo",
                "appliances": ["oven", "fridge"],
            },
            "--steps 5 --seed 3 --lookahead 5m --timezone Asia/Tokyo --appliances oven,fridge",
        ),
        (
            {"model": "wavenilm", "steps": 2, "widths": [16, 8, 8]},
            "--model wavenilm --steps 2 --widths 16,8,8",
        ),
        ({"image": "rec", "steps": 2, "frame_width": 12}, "--image rec --steps 2 --frame-width 12"),
        ({"model": "sshmm", "period": 120, "denoised": True}, "--model sshmm --period 2m --denoised"),
    ],
    ids=["wattnet", "wavenilm", "cnn", "sshmm"],
)
def test_train_and_split(cli, home_file, tmp_path, options, flags):
    file, out = tmp_path / "model.safetensors", tmp_path / "estimate.parquet"
    summary = cli("train", home_file, "-o", file, "--threads", 2, *flags.split())
    model = wattsplit.train(pd.read_parquet(home_file), threads=2, **options)
    assert bytes(model) == file.read_bytes()
    assert model.summary == summary.strip()
    input_file = home_file
    if options.get("denoised"):
        with pytest.raises(wattsplit.InputError, match="more than the sum of its appliances"):
            model.split(home_file)
        input_file = tmp_path / "denoised.parquet"
        cli("convert", home_file, "--denoised", "-o", input_file)
    cli("split", file, input_file, "-o", out, "--until", "2024-03-05")
    assert_same(model.split(input_file, until="2024-03-05"), out)


def test_split_options_and_score(cli, model, model_file, home, home_file, tmp_path):
    out = tmp_path / "estimate.parquet"
    cli("split", model_file, home_file, "-o", out, "--precision", "f32", "--uncertainty")
    estimate = model.split(home, precision="f32", uncertainty=True)
    assert_same(estimate, out)
    assert wattsplit.score(estimate, home) == json.loads(cli("score", out, home_file, "--json"))


@pytest.mark.parametrize("step", [False, True])
def test_onnx(cli, model, model_file, tmp_path, step):
    cli("export", model_file, "-o", tmp_path / "theirs.onnx", *["--step"] * step)
    model.export(tmp_path / "ours.onnx", step=step)
    assert (tmp_path / "ours.onnx").read_bytes() == (tmp_path / "theirs.onnx").read_bytes()


def test_an_export_in_pandas_reads_as_its_file_does(cli, tmp_path):
    file, out = tmp_path / "export.csv", tmp_path / "table.parquet"
    minutes = pd.date_range("2024-10-27", periods=300, freq="min", tz="Europe/Amsterdam")
    watts = np.random.default_rng(0).integers(100, 3000, (300, 3))
    export = pd.DataFrame(watts / [1000, 1000, 1], columns=["In (kW)", "Out (kW)", "Plug 3"])
    export.insert(0, "Date", minutes.strftime("%d/%m/%Y %H:%M"))
    export.to_csv(file, index=False)
    flags = ["--mains", "In (kW) - Out (kW)", "--column", "fridge=Plug 3", "--timezone", "Europe/Amsterdam"]
    cli("convert", file, "-o", out, *flags)
    options = {"mains": "In (kW) - Out (kW)", "column": {"fridge": "Plug 3"}, "timezone": "Europe/Amsterdam"}
    for data in (file, pd.read_csv(file)):
        table = wattsplit.read(data, **options)
        assert_same(table, out)
        np.testing.assert_allclose(table["mains"], watts[:, 0] - watts[:, 1], atol=0.01)
    assert wattsplit.inspect(file, **options) == json.loads(cli("inspect", file, "--json", *flags))


def test_waveforms(cli, tmp_path):
    wav, labels, file, out = (tmp_path / name for name in ("a.wav", "a.labels.csv", "m", "out.parquet"))
    cli("simulate", "-o", wav, "--days", 0.25)
    cli("train", wav, "--labels", labels, "-o", file, "--steps", 2, "--threads", 2)
    model = wattsplit.train(wav, labels=labels, steps=2, threads=2)
    assert bytes(model) == file.read_bytes()
    cli("split", file, wav, "--start", "2024-03-04", "-o", out)
    assert_same(model.split(wav, start="2024-03-04"), out)


@pytest.mark.parametrize("method", ["vi", "pq", "dfia", "rec", "gaf", "mtf", "pq,rec"])
def test_images(cli, tmp_path, method):
    frames = np.random.default_rng(0).standard_normal((7, 21, 2))
    np.save(tmp_path / "frames.npy", frames)
    cli("image", tmp_path / "frames.npy", "--method", method, "-o", tmp_path / "images.npy")
    np.testing.assert_array_equal(
        wattsplit.image(frames, method), np.load(tmp_path / "images.npy"), strict=True
    )


def test_simulate_and_report(cli, tmp_path):
    file, ours, theirs = tmp_path / "home.parquet", tmp_path / "ours.html", tmp_path / "theirs.html"
    cli("simulate", "--days", 2, "--seed", 4, "--period", "5m", "-o", file)
    home = wattsplit.simulate(2, seed=4, period="5m")
    assert_same(home, file)
    cli("report", file, file, "--tariff", "0.3", "--timezone", "Europe/Paris", "-o", theirs)
    wattsplit.report(home, home.to_polars(), out=ours, tariff=0.3, timezone="Europe/Paris")
    assert ours.read_text() == theirs.read_text()


def test_report_uses_the_timezone_of_a_mapping(cli, home_file, tmp_path):
    mapping = tmp_path / "mapping.toml"
    mapping.write_text("timezone = 'Asia/Tokyo'\n")
    cli("report", home_file, "--mapping", mapping, "-o", tmp_path / "cli.html")
    expected = (tmp_path / "cli.html").read_text()
    for options, is_tokyo in [
        ({"mapping": mapping}, True),
        ({"timezone": "Asia/Tokyo"}, True),
        ({"mapping": mapping, "timezone": "Europe/Paris"}, False),
    ]:
        wattsplit.report(home_file, out=tmp_path / "python.html", **options)
        assert ((tmp_path / "python.html").read_text() == expected) == is_tokyo


@pytest.mark.parametrize("command", ["read", "train", "split"])
def test_every_flag_has_a_typed_keyword(command):
    typed = getattr(_options, f"{command.title()}Options")
    assert set(typing.get_type_hints(typed)) == set(_options.keywords(command))
