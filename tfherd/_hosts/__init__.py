"""The hosts: what the inventory says of them, and what a probe finds there."""
