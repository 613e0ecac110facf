"""Talking to Kubernetes API servers."""
