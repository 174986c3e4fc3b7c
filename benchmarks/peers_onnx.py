"""ONNX Runtime and OpenVINO, on what `wattsplit export` writes."""

import logging
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from numpy.typing import NDArray

Feed = dict[str, NDArray[np.float32]]


def feed_for(path: Path, rows: int) -> Feed:
    """Every input, ready-made: a step's state is not even copied back."""
    import onnx

    random = np.random.default_rng(0)
    return {
        given.name: random.random(
            [size.dim_value or rows for size in given.type.tensor_type.shape.dim], np.float32
        )
        for given in onnx.load(path).graph.input
    }


@cache
def quantised(path: Path, rows: int, static: bool) -> Path:
    """The products in int8. What that does to the score is not held against the peer."""
    from onnxruntime import quantization

    logging.disable(logging.WARNING)
    out, products = path.with_suffix(f".{'static' if static else 'dynamic'}.onnx"), ["MatMul", "Gemm", "Conv"]
    if static:
        feeds = iter([feed_for(path, rows)])
        reader = SimpleNamespace(get_next=lambda: next(feeds, None))
        unsigned = quantization.QuantType.QUInt8
        quantization.quantize_static(
            path, out, reader, op_types_to_quantize=products, activation_type=unsigned
        )
    else:
        quantization.quantize_dynamic(path, out, op_types_to_quantize=products[:2])
    return out


def onnx_runtime(path: Path, rows: int, calls: int, threads: int) -> Callable[[], None]:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Or else its idle threads would spin through the next side's turn.
    options.add_session_config_entry("session.force_spinning_stop", str(int(rows > 1)))
    session, feed = onnxruntime.InferenceSession(path, options), feed_for(path, rows)

    def run() -> None:
        for _ in range(calls):
            session.run(None, feed)

    return run


def open_vino(path: Path, rows: int, calls: int, threads: int, precision: str) -> Callable[[], None]:
    # Importing OpenVINO would otherwise report the use to its maker.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    core, feed = openvino.Core(), feed_for(path, rows)
    model = core.read_model(path)
    model.reshape({name: list(array.shape) for name, array in feed.items()})
    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": precision}
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    request.infer(feed)

    def run() -> None:
        for _ in range(calls):
            request.infer(share_outputs=True)

    return run
