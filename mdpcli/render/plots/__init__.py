"""Pictures of results. Each module here needs matplotlib."""
