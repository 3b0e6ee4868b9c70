"""Smaller problems, each with the way back for its values and policies."""
