"""Copies of what Redis holds, as files from which an empty Redis can be rebuilt. docs/backups.md has the format."""
