"""The keeper: one process per run, which starts its tasks, recovers from faults and writes run.json."""
