"""Bounds on values, however they were found."""
