"""The adapter, called as `nilmtk.api.API` calls it. NILMTK itself is not on PyPI."""

import numpy as np
import pandas as pd
import pytest
import wattsplit
from wattsplit.nilmtk import CNN, SSHMM, WattNet, WaveNILM

ACTIVE, APPARENT, REACTIVE = (("power", kind) for kind in ("active", "apparent", "reactive"))
NAMES = {"fridge": "fridge", "heat pump": "heat_pump", "other": "oven", "light.i": "kettle"}
ZONE = "Europe/London"


def meter(rows, columns):
    frame = rows[list(columns.values())]
    return frame.set_axis(pd.MultiIndex.from_tuples(columns, names=["physical_quantity", "type"]), axis=1)


def training(*homes):
    appliances = [(name, [meter(rows, {ACTIVE: column}) for rows in homes]) for name, column in NAMES.items()]
    return [meter(rows, {ACTIVE: "mains.p"}) for rows in homes], appliances


@pytest.fixture(scope="module")
def rows(home):
    """With the gaps, short and long, that dropping NaN leaves."""
    return home.to_pandas().tz_convert(ZONE).iloc[np.r_[0:500, 503:1000, 1300 : len(home)]]


@pytest.fixture(scope="module")
def fitted(rows):
    disaggregator = WattNet({"steps": 10})
    disaggregator.partial_fit(*training(rows))
    return disaggregator


@pytest.mark.parametrize(
    ("kind", "params"),
    [
        (WattNet, {"n_epochs": 1, "batch_size": 4}),
        (WaveNILM, {"steps": 2, "widths": [16, 8, 8]}),
        (CNN, {"steps": 2, "image": "rec", "frame_width": 12}),
        (SSHMM, {}),
    ],
)
def test_every_model(kind, params, rows, tmp_path):
    disaggregator = kind({**params, "save-model-path": tmp_path / "trained"})
    assert not disaggregator.chunk_wise_training and not disaggregator.load_model_path
    disaggregator.partial_fit(*training(rows[:3000], rows[3000:]))
    assert disaggregator.model.card["kind"] == disaggregator.MODEL_NAME.lower()

    mains = meter(rows[:1200], {REACTIVE: "mains.q", ACTIVE: "mains.p", ("voltage", ""): "mains.i"}).copy()
    mains.iloc[[0, 7, 600]] = np.nan
    frames = [mains, mains[5:6], mains[:0], mains[:1], mains.iloc[[3, 2, 2, 4]]]
    estimates = disaggregator.disaggregate_chunk(frames)
    for frame, estimate in zip(frames, estimates, strict=True):
        pd.testing.assert_index_equal(estimate.index, frame.index)
        assert list(estimate) == list(NAMES) and np.isfinite(estimate.to_numpy()).all()

    disaggregator.save_model(tmp_path / "saved")
    loaded = kind({})
    loaded.load_model(tmp_path / "saved")
    for other in (loaded, kind({"pretrained-model-path": tmp_path / "trained"})):
        pd.testing.assert_frame_equal(other.disaggregate_chunk([mains])[0], estimates[0])


def test_equals_the_plain_package_and_sees_the_gaps(fitted, rows):
    plain = wattsplit.train(rows, inputs=["p"], appliances=NAMES.values(), steps=10, timezone=ZONE)
    (estimate,) = fitted.disaggregate_chunk([meter(rows, {REACTIVE: "mains.q", ACTIVE: "mains.p"})])
    np.testing.assert_array_equal(estimate, plain.split(rows)[list(NAMES.values())])


def test_chunks_and_epochs_give_the_joint_model(fitted, rows):
    chunked = WattNet({"steps": 10, "chunk_wise_training": True})
    for epoch in range(2):
        for start in range(0, len(rows), 700):
            chunked.partial_fit(*training(rows[start : start + 700]), epoch)
        chunked.partial_fit(training(rows[:0])[0], [(name, [pd.DataFrame()]) for name in NAMES], epoch)
    assert bytes(chunked.model) == bytes(fitted.model)


def test_another_data_set_has_its_own_clock_and_kind_of_power(fitted, rows, caplog):
    (expected,) = fitted.disaggregate_chunk([meter(rows, {ACTIVE: "mains.p"})])
    abroad = meter(rows, {APPARENT: "mains.p"}).tz_localize(None).tz_localize("US/Eastern")
    np.testing.assert_array_equal(fitted.disaggregate_chunk([abroad])[0], expected)
    assert "mains.s stands in" in caplog.text


def test_appliances_selects_the_columns_of_a_loaded_model(fitted, rows, tmp_path):
    mains = training(rows[:100])[0]
    fitted.save_model(tmp_path)
    selection = ["light.i", "heat pump"]
    loaded = WattNet({"load_model_path": tmp_path, "appliances": selection})
    expected = fitted.disaggregate_chunk(mains)[0][selection]
    pd.testing.assert_frame_equal(loaded.disaggregate_chunk(mains)[0], expected)
    with pytest.raises(wattsplit.InputError, match="no appliance 'sauna'"):
        WattNet({"load_model_path": tmp_path, "appliances": ["sauna"]}).disaggregate_chunk(mains)


def test_appliances_are_found_under_the_names_of_the_command_line(model, model_file, rows):
    loaded = WattNet({"load_model_path": model_file, "appliances": ["heat pump"]})
    (estimate,) = loaded.disaggregate_chunk([meter(rows[:100], {ACTIVE: "mains.p", REACTIVE: "mains.q"})])
    assert list(estimate) == ["heat pump"]
    np.testing.assert_array_equal(estimate["heat pump"], model.split(rows[:100])["heat_pump"])


def test_appliances_selects_what_is_trained(rows):
    disaggregator = SSHMM({"appliances": ["light.i", "heat pump"]})
    disaggregator.partial_fit(*training(rows))
    assert len(disaggregator.model.appliances) == 2
    assert list(disaggregator.disaggregate_chunk(training(rows[:10])[0])[0]) == ["light.i", "heat pump"]


@pytest.mark.parametrize("params", [{"n_epochs": 0}, {"steps": 1}])
def test_a_loaded_model_estimates_only_the_appliances_of_partial_fit(params, fitted, rows, tmp_path):
    mains, appliances = training(rows)
    fitted.save_model(tmp_path)
    disaggregator = WattNet(params)
    disaggregator.load_model(tmp_path)
    disaggregator.partial_fit(mains, appliances[1:2])
    assert list(disaggregator.disaggregate_chunk([mains[0][:10]])[0]) == ["heat pump"]
    assert (bytes(disaggregator.model) == bytes(fitted.model)) == ("n_epochs" in params)


def test_methods_have_the_signatures_of_the_base_class(fitted, rows, tmp_path):
    mains, appliances = training(rows)
    disaggregator = WattNet({"steps": 10})
    disaggregator.partial_fit(train_mains=mains, train_appliances=appliances, sample_period=60)
    disaggregator.save_model(folder_name=tmp_path / "new/directory")
    disaggregator.save_model(tmp_path / "file.safetensors")
    for name in ("new/directory/model.safetensors", "file.safetensors"):
        assert (tmp_path / name).read_bytes() == bytes(fitted.model)
    loaded = WattNet({})
    loaded.load_model(folder_name=tmp_path / "new/directory")
    (estimate,) = loaded.disaggregate_chunk(test_mains=mains)
    pd.testing.assert_frame_equal(estimate, fitted.disaggregate_chunk(mains)[0])


def test_the_parameters_of_nilmtk_contrib_are_accepted(fitted, rows):
    ignored = {"sequence_length": 99, "mains_mean": 1800, "mains_std": 600, "appliance_params": {}}
    disaggregator = WattNet({"steps": 10, "verbose": False, "device": None, "seed": None, **ignored})
    disaggregator.partial_fit(*training(rows))
    assert disaggregator.options["quiet"] and bytes(disaggregator.model) == bytes(fitted.model)


def test_mistakes_are_named(fitted, rows):
    with pytest.raises(TypeError, match="hidden_units"):
        WattNet({"hidden_units": 99})
    with pytest.raises(wattsplit.InputError, match="n_epochs above 0"):
        WattNet({"n_epochs": 0}).partial_fit(*training(rows))
    with pytest.raises(wattsplit.InputError, match="cannot read"):
        WattNet({"load_model_path": "absent.safetensors"})
    with pytest.raises(wattsplit.InputError, match="no model yet"):
        WattNet({}).disaggregate_chunk(training(rows)[0])
    with pytest.raises(wattsplit.InputError, match="reads mains.p"):
        fitted.disaggregate_chunk([meter(rows, {REACTIVE: "mains.q"})])
