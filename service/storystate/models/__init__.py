"""The client of model providers, which both tiers use."""
