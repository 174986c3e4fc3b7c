"""What the benchmark needs to know of a model, from its file's header."""

import json
import math
from pathlib import Path
from typing import Any


class ModelFile:
    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            tensors = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        description = json.loads(tensors.pop("__metadata__")["wattsplit"])
        network = description["neural"]["network"]
        self.card: dict[str, Any] = description["card"]
        self.layers: list[dict[str, Any]] = network["layers"]
        self.side: int = network["input"]["side"]
        self.width: int = network["input"]["width"]
        self.shapes: dict[str, list[int]] = {name: tensor["shape"] for name, tensor in tensors.items()}

    @property
    def parameters(self) -> int:
        """Those that are learned."""
        learned = (".weight", ".bias", ".scale")
        return sum(math.prod(shape) for name, shape in self.shapes.items() if name.endswith(learned))

    @property
    def operations(self) -> float:
        """The multiplications and additions in the matrix products of one row, zeros included."""
        weights = sum(
            math.prod(self.shapes[f"{index}.weight"]) * self.uses(layer)
            for index, layer in enumerate(self.layers)
            if layer["op"] in ("dense", "conv2d")
        )
        return 2 * (weights - self.folded_weights)

    def uses(self, layer: dict[str, Any]) -> float:
        """The multiplications for each weight. A convolution takes 48 for all taps of a tile of 24 pixels."""
        if layer["op"] == "dense":
            return 1
        taps: int = layer["kernel"][1]
        return self.side * math.ceil(self.side / (25 - taps)) * 48 / taps

    @property
    def folded_weights(self) -> int:
        """Those that the engine saves by folding WaveNILM's first layer into the layers that read it."""
        if self.card["kind"] != "wavenilm":
            return 0
        saved_rows = self.layers[0]["width"] - self.width
        return math.prod(self.shapes["0.weight"]) + sum(
            saved_rows * len(source["delays"]) * layer["width"]
            for layer in self.layers
            for source in layer.get("sources", [])
            if source["value"] == 1
        )
