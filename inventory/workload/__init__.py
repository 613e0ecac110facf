"""Matches a cluster's machines with its Kubernetes Nodes. `workflows.workload` makes the network calls."""
