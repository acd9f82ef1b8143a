"""Sealed links: the tunnel between hosts, and the files that it and the port guard read."""
