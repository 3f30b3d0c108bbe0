"""`storystate agent`: an author's tools, which need no server."""
