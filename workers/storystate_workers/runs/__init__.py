"""Lua runs. One that stops keeps no process: it resumes by replay, against the recorded answers of its calls."""
