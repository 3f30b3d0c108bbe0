"""The agent interface and the toolkit for writing one. It imports no agent."""
