"""These pages list, show, start and control rollouts."""
