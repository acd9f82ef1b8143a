"""`make bench`: tfherd beside what it competes with, on the SSH lab."""
