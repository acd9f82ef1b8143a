"""What runs on hosts beside the tasks, on the Python of the tools layer."""
