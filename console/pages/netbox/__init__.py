"""These are the pages of NetBox sources and their syncs."""
