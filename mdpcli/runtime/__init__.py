"""Compiling, threads, worker processes, progress and safe writing. A kernel lives beside the code that owns it."""
