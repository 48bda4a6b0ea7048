import pytest


def slow_among(names, *slow):
    """Parameters for a test, of which some are left to the slow suite."""
    return [pytest.param(x, marks=pytest.mark.slow) if x in slow else x for x in names]
