"""Other tools' models in, and models out to files."""
