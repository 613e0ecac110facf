"""Read-only summaries of the fleet. The number of queries of each does not grow with the fleet."""
