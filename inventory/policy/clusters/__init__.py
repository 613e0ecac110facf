"""These rules place a cluster's machines and protect its quorum."""
