"""The messages of a branch, as agents reach them."""
