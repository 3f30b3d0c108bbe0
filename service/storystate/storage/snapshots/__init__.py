"""Copies of what Redis holds, which can rebuild an empty Redis. docs/contributors/snapshots.md has the format."""
