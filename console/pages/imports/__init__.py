"""These pages import hosts from a file."""
