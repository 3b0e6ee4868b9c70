"""Results as rich text, JSON, CSV and pictures. Nothing here prints."""
