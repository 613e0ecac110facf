"""This package sends the queued deliveries of webhooks."""
