"""Matching words in text, and cutting excerpts from it."""
