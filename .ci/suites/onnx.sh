#!/usr/bin/env bash
# Exported models, in ONNX Runtime.
pip install --quiet onnx onnxruntime pandas
pytest --quiet tests/onnx
