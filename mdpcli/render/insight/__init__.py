"""The results of show, explain, score, compare, analyze and sweep: each as text, JSON and CSV."""
