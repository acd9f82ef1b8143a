"""Each host's supervisord: bringing it up, and what it does for the keeper."""
