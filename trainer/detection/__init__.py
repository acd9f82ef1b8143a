"""`kind: ssd`: the single shot detector (Liu et al., 2016), in the shared training loop."""
