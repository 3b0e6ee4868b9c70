"""Storm's explicit format, DRN."""
