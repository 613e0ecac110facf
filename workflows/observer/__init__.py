"""Keeps our picture of each Ironic current, on its own schedule and outside Temporal."""
