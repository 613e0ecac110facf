"""These rules say whether and when a host can move to another Ironic."""
