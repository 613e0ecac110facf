"""This package decides what is allowed, for whom and where. It changes nothing."""
