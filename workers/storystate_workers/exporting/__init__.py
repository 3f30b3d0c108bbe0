"""Writing a character as a V3 card. This runs in a sandbox, since it reads authors' JSON and pictures."""
