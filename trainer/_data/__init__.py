"""Data folders, and the order in which workers read their records."""
