"""Episodes drawn from a model under a policy."""
