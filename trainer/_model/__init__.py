"""What a family of models gives the training loop, and its weights by name."""
