"""A model file's own list of layers in PyTorch, built as a PyTorch user would for speed."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from model_file import ModelFile
from torch import Tensor, nn
from torch.nn import functional as F


def delayed(values: Tensor, rows: int) -> Tensor:
    return F.pad(values[:, :-rows], (0, 0, rows, 0)) if rows else values


def scan(inputs: Tensor, rate: Tensor) -> Tensor:
    """The recurrence as a parallel scan, which is far faster than a loop over the rows."""
    state, keep = rate * inputs, 1 - rate
    for level in range(9):
        state, keep = state + keep * delayed(state, 1 << level), keep * delayed(keep, 1 << level)
    return state


class Network(nn.Module):
    def __init__(self, model: ModelFile) -> None:
        super().__init__()
        self.layers, self.parts = model.layers, nn.ModuleDict()
        for index, layer in enumerate(self.layers):
            if layer["op"] == "dense" and not self.is_twin(index):
                rows, columns = model.shapes[f"{index}.weight"]
                self.parts[str(index)] = nn.Linear(rows, columns * (1 + self.is_twin(index + 1)))
            elif layer["op"] == "conv2d":
                (rows, columns), (high, wide) = model.shapes[f"{index}.weight"], layer["kernel"]
                padding = (high // 2 * (high % 2), wide // 2 * (wide % 2))
                self.parts[str(index)] = nn.Conv2d(rows // (high * wide), columns, (high, wide), 1, padding)
            elif layer["op"] == "batch_norm":
                self.parts[str(index)] = nn.BatchNorm2d(model.shapes[f"{index}.bias"][1])

    def is_twin(self, index: int) -> bool:
        """Whether a dense layer reads what the one before does, so that one product serves both."""
        return 0 < index < len(self.layers) and self.layers[index] == self.layers[index - 1]

    def forward(self, inputs: Tensor) -> Tensor:
        values = [inputs]
        for index, layer in enumerate(self.layers):
            if not self.is_twin(index):
                output = self.apply_layer(str(index), layer, values)
                values += output.chunk(2, -1) if self.is_twin(index + 1) else [output]
        return values[-1]

    def apply_layer(self, name: str, layer: dict[str, Any], values: list[Tensor]) -> Tensor:
        output: Tensor = values[layer.get("input", 0)]
        match layer["op"]:
            case "dense":
                taps = [delayed(values[s["value"]], rows) for s in layer["sources"] for rows in s["delays"]]
                output = self.parts[name](torch.cat(taps, -1) if len(taps) > 1 else taps[0])
            case "gate":
                output = values[layer["signal"]].relu() * values[layer["gate"]].sigmoid()
                output = F.dropout(output, layer["dropout"], self.training)
            case "add":
                output = output + delayed(values[layer["skip"]], layer["delay"])
            case "rms_norm":
                output = F.rms_norm(output, output.shape[-1:], eps=1e-6)
            case "recurrence":
                output = scan(output, layer["floor"] + (1 - layer["floor"]) * values[layer["gate"]].sigmoid())
            case "conv2d":
                high, wide = (
                    (size // 2 - 1, size // 2) if size % 2 == 0 else (0, 0) for size in layer["kernel"]
                )
                output = self.parts[name](F.pad(output, wide + high) if any(wide + high) else output)
            case "batch_norm":
                output = self.parts[name](output)
            case "max_pool":
                output = F.max_pool2d(output, layer["size"], ceil_mode=True).flatten(1)
            case other:
                raise ValueError(f"the PyTorch peer has no {other} layer")
        return output.relu_() if layer.get("relu") else output


def prepare(
    path: Path,
    batch: tuple[int, int],
    calls: int,
    threads: int,
    trains: bool,
    bf16: bool,
    compiled: bool,
    device: str = "cpu",
) -> Callable[[], None]:
    """`calls` steps, or forward passes, on `batch` windows x rows of ready-made features or images.

    On a GPU the inputs cross the bus from pinned memory, and so do the outputs of a forward pass.
    """
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    torch.backends.cudnn.benchmark = torch.backends.cuda.matmul.allow_tf32 = True
    model, on_gpu = ModelFile(path), device == "cuda"
    network = Network(model).train(trains).to(device)
    assert sum(part.numel() for part in network.parameters()) == model.parameters
    if model.side > 1:
        inputs = torch.randn(batch[0], model.side, model.side, model.width, pin_memory=on_gpu)
        inputs = inputs.permute(0, 3, 1, 2)
        network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    else:
        inputs = torch.randn(*batch, model.width, pin_memory=on_gpu)
    options = {"freezing": not trains, "triton.cudagraphs": on_gpu}
    forward = torch.compile(network, options=options) if compiled else network
    adam = torch.optim.Adam(network.parameters(), 1e-4, fused=True)

    def run() -> None:
        for _ in range(calls):
            adam.zero_grad()
            with torch.set_grad_enabled(trains), torch.autocast(device, torch.bfloat16, enabled=bf16):
                outputs = forward(inputs.to(device, non_blocking=True))
            if trains:
                (outputs.float() - 1).abs().mean().backward()
                adam.step()
            else:
                outputs.to("cpu", non_blocking=True)
        if on_gpu:
            torch.cuda.synchronize()

    return run
