"""Every command and file that passes between the laptop and a host."""
