"""What runs on hosts beside the tasks, on the Python of the tools layer."""

from _tfherd_shared import old_imports

old_imports.enable(__name__)
