"""Writing the chapters of `studio.summary`."""
