"""Backbones, one a file. Each has `LEVELS`, `features(images, training)` and `SIZE` (0 takes the data's).

`_BACKBONE` matches the names of the weights that `pretrained` gives and `freeze: backbone` holds.
"""
