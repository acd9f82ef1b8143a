"""What a step is given: its options, what the command needs, and what earlier steps found."""
