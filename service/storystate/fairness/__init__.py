"""How one process shares what it has between tenants: its event loop, its threads, and any pool of places."""
