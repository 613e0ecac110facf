"""What the worker does for rollouts outside their workflow."""
