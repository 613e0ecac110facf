"""This database engine is Django's own for PostgreSQL, with a lock timeout and a health check of its own."""
