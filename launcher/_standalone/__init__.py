"""Programs that the laptop sends as text. Each imports only the standard library."""
