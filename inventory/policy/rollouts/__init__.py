"""The rules of rollouts."""
