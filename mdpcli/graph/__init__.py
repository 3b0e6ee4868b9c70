"""What can happen, whatever the probabilities. Solvers and analysis share it."""
