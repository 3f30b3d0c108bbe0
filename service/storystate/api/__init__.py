"""The HTTP tier. Controllers are thin: they check the caller, then read storage or dispatch a job."""
