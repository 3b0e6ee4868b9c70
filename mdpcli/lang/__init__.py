"""Expressions. `parser` makes a tree, `expressions` resolves and types its names, and `evaluator` works it out."""
