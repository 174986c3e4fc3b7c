import io
import json
import os
from functools import partial
from pathlib import Path

import command_line
import pandas as pd
import pytest


class Wattsplit:
    run = staticmethod(partial(command_line.run, status=None))
    output = staticmethod(command_line.output)

    def inspect(self, *arguments):
        return json.loads(self.output("inspect", *arguments, "--json"))

    def table(self, *arguments):
        text = io.StringIO(self.output("convert", *arguments, "-o", "-"))
        return pd.read_csv(text, index_col="time", parse_dates=True)


@pytest.fixture
def wattsplit():
    return Wattsplit()


@pytest.fixture
def data():
    folder = Path(os.environ.get("WATTSPLIT_DATA", "absent"))
    if not folder.is_dir():
        pytest.skip("WATTSPLIT_DATA is no folder")
    return folder
