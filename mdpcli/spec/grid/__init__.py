"""The `grid` form: a map in text, and policies as maps of arrows."""
