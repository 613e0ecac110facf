"""Wiring and shipping."""
