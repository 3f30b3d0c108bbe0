"""What the agents that look things up have in common: matching text, excerpts, context files and their caches."""
