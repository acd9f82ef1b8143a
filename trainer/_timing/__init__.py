"""Where the workers' time goes, and what would make a run faster."""
