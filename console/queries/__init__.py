"""These read-only queries summarize the fleet for pages. Their number does not grow with the fleet."""
