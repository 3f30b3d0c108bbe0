"""Handing a job to a worker, and its reply back."""
