"""A cluster's machines as Kubernetes Nodes. `workflows.workload` does the talking."""
