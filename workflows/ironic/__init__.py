"""Talking to one Ironic."""
