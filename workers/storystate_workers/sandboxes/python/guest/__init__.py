"""What runs inside CPython on WASI. It is compiled into the engine, and the worker never imports it."""
