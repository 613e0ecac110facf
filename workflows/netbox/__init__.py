"""This package calls NetBox for the queued syncs."""
