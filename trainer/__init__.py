"""The built-in trainer: `python -m trainer`. Runs on Python 3.7, alone or as one task of a cluster."""
