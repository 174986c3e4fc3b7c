"""Energy disaggregation: what each appliance draws, from one mains meter.

    table = wattsplit.read("home.csv")  # or any pandas, Polars or Arrow table
    model = wattsplit.train(table, appliances=["fridge"])
    estimate = model.split(table)
    wattsplit.score(estimate, table)

`wattsplit.sklearn`, `wattsplit.nilmtk` and `wattsplit.spark` are imported separately.
"""

from ._images import image
from ._jobs import Progress
from ._model import Model, load, split
from ._native import VERSION, Stream
from ._table import Table
from ._tools import inspect, read, report, score, simulate
from ._training import train
from .errors import Error, InputError, Interrupted

__version__ = VERSION
__all__ = [
    "Error",
    "InputError",
    "Interrupted",
    "Model",
    "Progress",
    "Stream",
    "Table",
    "image",
    "inspect",
    "load",
    "read",
    "report",
    "score",
    "simulate",
    "split",
    "train",
]
