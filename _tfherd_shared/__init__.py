"""What the laptop and the hosts must agree on, written once. It needs only the standard library."""
