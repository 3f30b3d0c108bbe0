"""Background work. Every worker runs each module's `run(services)`, and cancels it after draining."""
