"""Values with a proven bound. The way in is `driver`."""
