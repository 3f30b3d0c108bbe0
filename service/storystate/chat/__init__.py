"""The model provider's client, and the tool loop behind the chat endpoint."""
