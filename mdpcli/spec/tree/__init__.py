"""YAML or JSON as a tree of nodes that can say where they are."""

from mdpcli.spec.tree.node import Document, Node, collector_paused, from_python

__all__ = ["Document", "Node", "collector_paused", "from_python"]
