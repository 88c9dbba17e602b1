"""A policy as one ONNX file, which runs without this package or torch."""
