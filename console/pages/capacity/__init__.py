"""The pages of allocations, and of the fleet's capacity."""
