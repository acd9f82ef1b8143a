"""The keeper of a run that it must place itself: one deployed with --wait or `workers`, or a sweep."""
