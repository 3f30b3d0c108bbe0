"""Work that outlives a request.

A module with a `run(services)` is a chore: every worker runs it, begins it again if it fails, and cancels it after
draining. A chore that does what jobs have left for later passes an agenda to `tending.tend`.
"""
