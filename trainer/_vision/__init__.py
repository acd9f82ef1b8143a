"""The image classifier, and what the detector shares with it."""
