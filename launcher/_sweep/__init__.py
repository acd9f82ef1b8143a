"""Which trials a sweep runs, which it stops early, and which is best. It needs the Optuna layer."""

import os
import sys
from types import ModuleType

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # or importing NumPy starts a thread for each core
try:
    import sqlite3  # noqa: F401
except ImportError:  # the tools lack its library. Optuna imports it for a storage that we do not use.
    sys.modules["sqlite3"] = ModuleType("sqlite3")
