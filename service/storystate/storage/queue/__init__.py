"""Work that waits: jobs and their lanes, what is due later, and the line for sandboxes."""
