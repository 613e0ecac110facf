"""These are the base classes and helpers that all pages share."""
