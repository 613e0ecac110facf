"""This package keeps hosts in step with NetBox. The worker makes the calls."""
