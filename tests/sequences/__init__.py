"""Random sequences of commands on the lab, after each of which no result may be lost."""
