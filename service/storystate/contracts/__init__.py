"""The structs that cross a boundary: HTTP bodies, and the jobs that go to workers."""
