"""The loop that follows each cluster that has a kubeconfig."""
