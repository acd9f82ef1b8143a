"""What every other folder uses: errors, files, and calls to the user's functions."""
