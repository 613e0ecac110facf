"""This package reads an Ironic node: its fields, its states, and what they mean for a host."""
