"""These pages show hosts and edit their records."""
