"""Copy the chief's newest checkpoints to a second host, where launcher/_supervisor/spares.py takes them."""
