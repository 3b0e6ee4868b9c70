"""Races against the fastest peer at each job, and timings of every command."""
