"""Spreads periodic work on many rows, such as the Ironics, over its interval."""

import math

# Multiples of this number, taken modulo 1, are evenly spread however many there are.
_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2


def phase_of(row_id: int) -> float:
    """Return how far into each interval the row's work is due, from 0 to 1. It does not depend on the other rows."""
    return row_id * _GOLDEN_RATIO % 1


def next_start(last_start: float, interval: float, phase: float) -> float:
    """Return the first time in this phase that is at least half an interval after the last start.

    A late start therefore shifts no later one, and rows that once started together part again.
    """
    return (math.ceil(last_start / interval + 0.5 - phase) + phase) * interval
