"""The only code that knows Redis keys and stored formats."""
