"""The `transitions` and `chain` forms: a model that is listed state by state."""

from mdpcli.spec.table.table_form import EXAMPLE, KEYS, read

__all__ = ["EXAMPLE", "KEYS", "read"]
