"""Our database engine: Django's own for PostgreSQL, with one change to its pool."""
