"""Talking to Redis: connections, scripts and transactions. It knows nothing of what is stored."""
