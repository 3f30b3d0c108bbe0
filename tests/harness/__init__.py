"""Real servers and thin clients, for the tests and the benchmarks."""
