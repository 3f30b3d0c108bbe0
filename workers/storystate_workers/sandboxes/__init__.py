"""Confined processes in which everything that a tenant wrote is run.

The worker's side is `pool` and `launcher`. The other side is `parent`, which loads one engine and
forks, and `child`, which confines itself and serves one call. `wire` is what passes between them.

An engine is a module with a function `load(cache: Path) -> child.Engine`. Parents import this package, and
every module that they load makes each fork dearer, so nothing is re-exported here.
"""
