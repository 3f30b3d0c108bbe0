"""Turning a character's files into agents, and checking them when they are saved."""
