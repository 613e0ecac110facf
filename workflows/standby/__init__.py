"""Keeps the copies on each warm standby current."""
