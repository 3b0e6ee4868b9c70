"""What the graph decides, whatever the probabilities."""
