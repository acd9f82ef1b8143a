"""Plans, runs and scores, as text and pictures for the user."""
