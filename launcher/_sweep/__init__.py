"""Which trials a sweep runs, which it stops early, and which is best. It needs the Optuna layer."""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # or importing NumPy starts a thread for each core
