"""CSV: models are read and written, and results are written the same way."""
