"""These pages show the audit log, webhooks, workers and the report after a restore."""
