"""Handing a job to a worker, and its answer back."""
