"""Whose run it is, which state of it is later, and which of its results this laptop holds."""
