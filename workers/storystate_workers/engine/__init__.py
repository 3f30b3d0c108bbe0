"""Compiles a character, and does one unit of work with it: load, call, commit."""
