"""The `variables` form: states from ranges, and actions and stages from expressions, read into a `Program`."""
