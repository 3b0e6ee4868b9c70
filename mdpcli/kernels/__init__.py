"""Loops over plain arrays, each written once and run interpreted or compiled."""
