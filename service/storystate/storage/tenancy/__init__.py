"""Tenants, and what each owns apart from its stories: keys, characters, allowances and counts."""
