"""What the roles' tasks do: a module per role, a function per task. Modules that begin with _ help them.

Each takes a `Step` (on the laptop) or a `HostStep` (once per host), and returns True if it changed something.
One that returns a dictionary tells its role what to do next.
"""
