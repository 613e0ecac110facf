"""These pages show the inbox and the discovery rules."""
