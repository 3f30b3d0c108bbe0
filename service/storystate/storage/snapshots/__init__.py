"""Copies of what Redis holds, from which an empty Redis can be rebuilt. docs/operators/backups.md has the format."""
