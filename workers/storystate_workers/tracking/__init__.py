"""Finding what a reply has changed in the state by a second request, the pass."""
