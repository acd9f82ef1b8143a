"""Fetched runs side by side: their settings, scores and curves. Nothing here contacts a host."""
