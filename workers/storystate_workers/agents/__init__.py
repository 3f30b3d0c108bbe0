"""The built-in agents. Each module or folder here defines one subclass of `BuiltIn`."""
