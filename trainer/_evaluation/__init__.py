"""Scoring and predicting, with a checkpoint of any kind."""
