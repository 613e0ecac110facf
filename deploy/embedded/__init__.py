"""This package runs the private PostgreSQL and Temporal of a one-machine installation, under a supervisor."""
