"""runs/NAME/ on the laptop, and the checkpoints in it."""
