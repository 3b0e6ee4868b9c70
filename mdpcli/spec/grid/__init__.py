"""The `grid` form: a map in text, and policies as maps of arrows."""

from mdpcli.spec.grid.arrows import read_arrows
from mdpcli.spec.grid.grid_form import KEYS, read

__all__ = ["KEYS", "read", "read_arrows"]
