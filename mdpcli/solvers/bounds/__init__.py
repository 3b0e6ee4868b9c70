"""Bounds on values, however they were found. None of them picks a method."""
