"""Saving, resuming, and going back from a damaged checkpoint."""
