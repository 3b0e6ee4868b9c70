"""Arrays, the sparse record, and the linear solver that solvers and analysis share."""
