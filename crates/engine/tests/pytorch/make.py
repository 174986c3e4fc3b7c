"""Writes the reference results to this directory. Needs PyTorch 2.9 or later: python make.py"""

import json
from pathlib import Path

import torch
import torch.nn.functional as F

torch.set_default_dtype(torch.float64)


def noise(*shape, scale=1.0):
    """Three decimals keep the files small."""
    return (torch.randn(*shape) * scale).round(decimals=3)


def save(name, **fields):
    def numbers(tensor):
        return [float(f"{value:.7g}") for value in tensor.flatten().tolist()]

    text = json.dumps(fields, default=numbers, separators=(",", ":"))
    Path(__file__).with_name(f"{name}.json").write_text(text + "\n")


class Tape:
    """Runs layers in PyTorch as they are declared. Sequences are (time, channel); images are NCHW."""

    def __init__(self, first, training):
        self.values, self.training = [first], training
        self.layers, self.parameters, self.statistics = [], {}, {}

    def parameter(self, kind, value):
        self.parameters[f"{len(self.layers)}.{kind}"] = value.requires_grad_()
        return value

    def affine(self, rows, width):
        weight = self.parameter("weight", noise(rows, width, scale=rows**-0.5))
        return weight, self.parameter("bias", noise(width, scale=0.3))

    def push(self, op, value, **fields):
        self.layers.append({"op": op, **fields})
        self.values.append(value.relu() if fields.get("relu") else value)
        return len(self.layers)

    def dense(self, inputs, width, taps=1, dilation=1, relu=False):
        delays = [tap * dilation for tap in reversed(range(taps))]
        widths = [self.values[value].shape[1] for value in inputs]
        weight, out = self.affine(taps * sum(widths), width)
        for value, part in zip(inputs, weight.split([taps * each for each in widths]), strict=True):
            padded = F.pad(self.values[value].T, (delays[0], 0), mode="replicate")
            out = out + F.conv1d(padded, part.view(taps, -1, width).permute(2, 1, 0), dilation=dilation).T
        sources = [{"value": value, "delays": delays} for value in inputs]
        return self.push("dense", out, sources=sources, width=width, relu=relu)

    def gated(self, value, width, taps, dilation):
        signal, gate = (self.dense([value], width, taps, dilation) for _ in range(2))
        out = self.values[signal].relu() * self.values[gate].sigmoid()
        return self.push("gate", out, signal=signal, gate=gate, dropout=0.0)

    def add(self, value, skip, delay=0):
        late = F.pad(self.values[skip].T, (delay, -delay), mode="replicate").T
        return self.push("add", self.values[value] + late, input=value, skip=skip, delay=delay)

    def rms_norm(self, value):
        rows = self.values[value]
        return self.push("rms_norm", F.rms_norm(rows, rows.shape[1:], eps=1e-6), input=value)

    def recurrence(self, value, gate, floor):
        states = [self.values[value][0]]
        for row, opening in zip(self.values[value], self.values[gate].sigmoid(), strict=True):
            states.append(states[-1].lerp(row, floor + (1 - floor) * opening))
        return self.push("recurrence", torch.stack(states[1:]), input=value, gate=gate, floor=floor)

    def conv2d(self, value, kernel, width):
        weight, bias = self.affine(kernel[0] * kernel[1] * self.values[value].shape[1], width)
        weight = weight.view(*kernel, -1, width).permute(3, 2, 0, 1)
        out = F.conv2d(self.values[value], weight, bias, padding="same")
        return self.push("conv2d", out, input=value, kernel=kernel, width=width, relu=True)

    def batch_norm(self, value):
        images, index = self.values[value], len(self.layers)
        scale, bias, mean, variance = (
            self.parameter(kind, centre + noise(images.shape[1], scale=0.2))
            for kind, centre in [("scale", 1), ("bias", 0), ("mean", 0), ("variance", 1)]
        )
        self.statistics[f"{index}.mean"] = images.mean((0, 2, 3))
        self.statistics[f"{index}.variance"] = images.var((0, 2, 3), correction=0)
        running = (None, None) if self.training else (mean.detach(), variance.detach())
        return self.push(
            "batch_norm", F.batch_norm(images, *running, scale, bias, self.training), input=value
        )

    def max_pool(self, value, size):
        extra = -self.values[value].shape[2] % size
        padded = F.pad(self.values[value], (extra // 2, extra - extra // 2) * 2, value=-torch.inf)
        out = F.max_pool2d(padded, size).permute(0, 2, 3, 1).flatten(1)
        return self.push("max_pool", out, input=value, size=size)


def dilated(tape):
    """The shape of WaveNILM."""
    blocks = [tape.dense([0], 20)]
    for width, dilation in [(17, 1), (9, 2), (8, 4), (5, 8)]:
        blocks.append(tape.gated(blocks[-1], width, 2, dilation))
    tape.dense(blocks, 3)


def residual(tape):
    trunk = tape.dense([0], 12, taps=3, relu=True)
    for dilation, delay in [(1, 0), (3, 2)]:
        trunk = tape.add(tape.dense([tape.gated(tape.rms_norm(trunk), 7, 3, dilation)], 12), trunk, delay)
    normal = tape.rms_norm(trunk)
    trunk = tape.add(tape.recurrence(tape.dense([normal], 12), tape.dense([normal], 12), 0.01), trunk)
    tape.dense([tape.rms_norm(trunk)], 5)


def images(tape):
    first = tape.conv2d(tape.batch_norm(0), [4, 3], 6)
    second = tape.batch_norm(tape.conv2d(tape.batch_norm(first), [3, 2], 5))
    tape.dense([tape.dense([tape.max_pool(second, 3)], 18, relu=True)], 3)


def record_pass(build, shape, scored_from):
    tapes = []
    for training in (False, True):
        torch.manual_seed(1)
        tapes.append(Tape(noise(*shape), training))
        build(tapes[-1])
    frozen, tape = tapes
    scored = tape.values[-1][scored_from:]
    target = noise(*scored.shape)
    loss = F.mse_loss(scored, target, reduction="sum") / 2
    loss.backward()
    save(
        build.__name__,
        network={"input": {"side": (*shape, 1)[2], "width": shape[1]}, "layers": tape.layers},
        parameters=tape.parameters,
        input=tape.values[0],
        scored_from=scored_from,
        target=target,
        output=frozen.values[-1],
        loss=loss.item(),
        gradient={name: value.grad for name, value in tape.parameters.items()} | tape.statistics,
    )


def record_optimisers():
    torch.manual_seed(2)
    tape = Tape(noise(1, 7), True)
    tape.dense([tape.dense([tape.dense([0], 19)], 9)], 2)
    start, rates = tape.parameters, [0.01, 0.03, 0.02, 0.01]
    gradients = [
        {name: noise(*value.shape, scale=scale) for name, value in start.items()}
        for scale in (1, 0.3, 2, 0.5)
    ]
    results = {}
    for kind in ("adam", "adamw", "muon"):
        values = results[kind] = {name: value.detach().clone() for name, value in start.items()}
        weights = [value for value in values.values() if value.ndim == 2]
        biases = {"params": [value for value in values.values() if value.ndim == 1], "weight_decay": 0}
        decayed = {"params": weights[2:] if kind == "muon" else weights, "weight_decay": 0.1}
        optimisers = [torch.optim.AdamW([decayed, biases], betas=(0.8, 0.95))]
        if kind == "adam":
            optimisers = [torch.optim.Adam(values.values())]
        if kind == "muon":
            optimisers.append(torch.optim.Muon(weights[:2], weight_decay=0.1, adjust_lr_fn="match_rms_adamw"))
        for gradient, rate in zip(gradients, rates, strict=True):
            for name, value in values.items():
                value.grad = gradient[name].clone()
            if kind != "adam":
                torch.nn.utils.clip_grad_norm_(values.values(), 15)
            for optimiser in optimisers:
                for group in optimiser.param_groups:
                    group["lr"] = rate
                optimiser.step()
    network = {"input": {"side": 1, "width": 7}, "layers": tape.layers}
    save("optimisers", network=network, parameters=start, rates=rates, gradients=gradients, results=results)


if __name__ == "__main__":
    record_pass(dilated, (40, 4), scored_from=15)
    record_pass(residual, (40, 2), scored_from=6)
    record_pass(images, (6, 2, 7, 7), scored_from=0)
    record_optimisers()
