"""Agents that authors write."""
