"""The transition operator, and its two implementations. Only this folder knows which one a model has."""

from mdpcli.model.dynamics.bellman import Backup
from mdpcli.model.dynamics.protocol import Dynamics
from mdpcli.model.dynamics.sparse import SparseDynamics

__all__ = ["Backup", "Dynamics", "SparseDynamics"]
