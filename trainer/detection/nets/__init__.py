"""Backbones, one a file. Each has `LEVELS`, `features(images, training)` and `SIZE` (0 takes the data's)."""
