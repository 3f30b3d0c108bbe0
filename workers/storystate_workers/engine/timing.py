import time


def ms_since(started: float) -> float:
    """For logs and results. `started` is a reading of `time.perf_counter`."""
    return round((time.perf_counter() - started) * 1000, 2)
