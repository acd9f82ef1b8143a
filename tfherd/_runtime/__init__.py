"""Locked environments: built on the laptop, unpacked on hosts."""
