"""Ways to find values. None of them proves anything."""
