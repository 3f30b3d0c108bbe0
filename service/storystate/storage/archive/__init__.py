"""Moving idle conversations out of Redis, and back. Meanwhile a stub (state/stubs.py) stands for each."""
