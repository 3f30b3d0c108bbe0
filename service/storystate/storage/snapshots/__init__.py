"""Copies of what Redis holds, from which an empty Redis can be rebuilt. docs/contributors/snapshots.md has the format."""
