"""The API tier, and what it shares with the workers."""
