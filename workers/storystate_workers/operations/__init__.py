"""What a worker does for each operation that the API sends. `@handles` registers a function for one."""
