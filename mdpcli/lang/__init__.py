"""Expressions. `parser` makes a tree, `unrolling` makes it one of single values, and `evaluator` works it out."""
