"""From a `task` to its table: its `cases`, their outcomes in `pieces`, and how far `tails` are followed."""
