"""All that talks to Temporal and to Ironic."""
