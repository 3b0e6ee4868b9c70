"""Refuses a circle of imports between the package's files, counting those for types and those inside functions."""

import sys
from graphlib import CycleError, TopologicalSorter

import grimp

graph = grimp.build_graph("mdpcli", cache_dir=None)
try:
    TopologicalSorter({module: graph.find_modules_directly_imported_by(module) for module in graph.modules}).prepare()
except CycleError as circle:
    sys.exit("These files import each other in a circle:\n  " + "\n  ".join(reversed(circle.args[1])))
