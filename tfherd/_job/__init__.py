"""The job file: its keys, how it is read, and the checks of its values."""
