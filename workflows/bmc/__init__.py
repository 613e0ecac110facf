"""Calls BMCs for what Ironic lacks: their accounts and sessions."""
