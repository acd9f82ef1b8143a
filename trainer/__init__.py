"""The built-in trainer: `python -m trainer`. Runs on Python 3.7, alone or as one task of a cluster."""

from _tfherd_shared import old_imports

old_imports.enable(__name__)
