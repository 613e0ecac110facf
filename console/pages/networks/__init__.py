"""These are the pages of networks, and of a host's interfaces."""
