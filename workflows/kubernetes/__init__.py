"""This package calls and watches Kubernetes API servers."""
