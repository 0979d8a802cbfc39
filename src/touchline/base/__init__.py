"""What every layer uses: errors, fields, references, plain data, files, seeds and processes."""
