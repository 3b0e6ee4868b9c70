"""Compiling, threads and progress. A kernel lives beside the code that owns it."""
