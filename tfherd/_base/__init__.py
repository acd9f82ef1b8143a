"""What every other folder uses: errors, events for the terminal, paths, the cache and wording."""
