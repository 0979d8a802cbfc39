"""Other programs' formats: SB3 models and Zoo folders to read, and ONNX to write."""
