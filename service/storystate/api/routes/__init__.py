"""One module for each resource. The application serves what each lists in `ROUTES`."""
