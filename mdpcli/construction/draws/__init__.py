"""The values of a draw with their probabilities. `distributions` lists those that a spec may name."""
