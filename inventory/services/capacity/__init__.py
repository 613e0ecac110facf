"""Allocations, and how much of the fleet is free."""
