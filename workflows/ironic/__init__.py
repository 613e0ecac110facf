"""This package calls an Ironic's API, and builds the nodes that are written to it."""
