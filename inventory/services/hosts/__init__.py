"""These services keep a host's record, its hardware and health, and which Ironic owns it."""
