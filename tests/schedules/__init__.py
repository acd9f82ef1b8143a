"""Random schedules of arrivals, strangers, faults and stops, on the real rules, in simulated time."""
