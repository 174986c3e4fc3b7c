"""Arrays, data frames and NILMTK treat faulty readings as the command line treats them in a file."""

import io
import sys
import time

import numpy as np
import pandas as pd
import pytest
import wattsplit
from wattsplit.nilmtk import WattNet

INPUTS = ["mains.p", "mains.q"]
NILMTK_LABELS = pd.MultiIndex.from_tuples([("power", "active"), ("power", "reactive")])
# The affected rows, their readings, and a row that must have no estimate.
FAULTS = {
    "dead channel": (np.s_[300:900, 1], np.nan, 800),
    "dead channel at the end": (np.s_[300:, 1], np.nan, -1),
    "spike": (np.s_[300, :], 1e9, 300),
    "stuck meter": (np.s_[300:900, :], (2345.6, 321.5), 310),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_row_without_an_estimate_gets_no_value_of_another_row(
    cli, home, model, model_file, fault, tmp_path
):
    cells, value, omitted_index = FAULTS[fault]
    frame = home[:1440].to_pandas()[INPUTS]
    frame.iloc[cells] = np.float32(value)
    frame.to_parquet(tmp_path / "in.parquet")
    cli("split", model_file, tmp_path / "in.parquet", "-o", tmp_path / "out.parquet")
    written = pd.read_parquet(tmp_path / "out.parquet").set_index("time")[model.appliances]
    expected = written.reindex(frame.index)
    assert expected.iloc[omitted_index].isna().all() and expected[:300].notna().all(axis=None)

    np.testing.assert_allclose(model.split(frame)[model.appliances], written, atol=0.1)
    np.testing.assert_allclose(model.split(frame.to_numpy(), time=frame.index), expected, atol=0.1)
    disaggregator = WattNet({"load_model_path": model_file})
    (estimate,) = disaggregator.disaggregate_chunk([frame.set_axis(NILMTK_LABELS, axis=1)])
    np.testing.assert_allclose(estimate, expected.ffill(limit=10).fillna(0), atol=0.1)


def test_kilowatts_are_refused(home, model, model_file):
    frame = home[:1440].to_pandas()[INPUTS] / 1000
    with pytest.raises(wattsplit.InputError, match="kW"):
        model.split(frame)
    with pytest.raises(wattsplit.InputError, match="kW"):
        model.split(frame.to_numpy(), time=frame.index)
    with pytest.raises(wattsplit.InputError, match="kW"):
        WattNet({"load_model_path": model_file}).disaggregate_chunk([frame.set_axis(NILMTK_LABELS, axis=1)])


def test_a_bad_cell_in_a_fleet_is_unmeasured(home, model):
    frame = home[:1440].to_pandas()[INPUTS].astype(str).assign(meter_id="a")
    garbled, empty = frame.copy(), frame.copy()
    garbled.iloc[700, 0] = "4#4"
    empty.iloc[700, 0] = None
    pd.testing.assert_frame_equal(model.split(garbled), model.split(empty))


class FullTerminal(io.StringIO):
    write_count = 0

    def isatty(self):
        return True

    def write(self, text):
        self.write_count += 1
        raise OSError("No space left on device")


@pytest.mark.parametrize("state", ["full", "closed", "absent"])
def test_training_survives_an_unwritable_standard_error(home, state, monkeypatch, capsys):
    stderr = {"full": FullTerminal(), "closed": io.StringIO(), "absent": None}[state]
    if state == "closed":
        stderr.close()
    # Each progress report is then past the display's update interval.
    seconds = iter(range(0, 10**9, 60))
    with monkeypatch.context() as patch:
        patch.setattr(time, "monotonic", lambda: next(seconds))
        patch.setattr(sys, "stderr", stderr)
        patch.setattr(wattsplit._jobs.log, "propagate", False)
        model = wattsplit.train(home, time_limit="2s")
    assert model.appliances and capsys.readouterr().out == ""
    assert state != "full" or stderr.write_count > 0
