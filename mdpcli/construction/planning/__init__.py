"""From a `Program` to the tasks that make the factors of its step. Nothing is tabulated here.

`flow` joins the formulas of the blocks into one graph, `sample` estimates how many values its nodes take, and `planner`
finds an order, and the cuts between tasks, that keep tables and frames small.
"""
