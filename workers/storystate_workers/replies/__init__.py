"""A chat reply's side on the workers: where its history belongs, and its draft from beginning to end."""
