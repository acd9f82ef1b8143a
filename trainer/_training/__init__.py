"""The training loop, and all that it owns: updates, towers and reports."""
