"""Random faults against the launcher's real code, on simulated hosts and in simulated time."""
