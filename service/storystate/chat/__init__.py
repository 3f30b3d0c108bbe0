"""A chat reply's side in the API: its loop over the model and the tools, and its stream."""
