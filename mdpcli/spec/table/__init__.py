"""The `transitions` and `chain` forms: a model that is listed state by state."""
