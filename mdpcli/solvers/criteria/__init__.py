"""One way from a model to an answer for each criterion."""
