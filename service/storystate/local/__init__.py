"""What `storystate serve` needs to run everything on one machine."""
