"""Measurements on loopback, reported as ratios from one run. `make bench` runs them."""
