"""Other formats: SB3 models and Zoo folders to read, and ONNX and plain torch to write."""
