"""Traces and metrics. Neither ever holds story text or a key."""
