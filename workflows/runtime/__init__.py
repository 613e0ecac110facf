"""This package holds what a worker process needs besides its work: threads, sharding, heartbeat and probes."""
