"""Released names that tfherd no longer uses. They import by their old paths, through moved.py."""
