"""Questions about a model beyond its values: why, what if, and where a policy leads."""
