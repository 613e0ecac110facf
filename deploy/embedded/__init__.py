"""The private PostgreSQL and Temporal of a one-machine installation, and the supervisor that runs them."""
