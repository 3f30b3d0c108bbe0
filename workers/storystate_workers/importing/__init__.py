"""Reading the files that people import. This runs in a sandbox, so no archive or image can stall a worker."""
