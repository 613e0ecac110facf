"""These services import hosts and clusters from files, and export hosts."""
