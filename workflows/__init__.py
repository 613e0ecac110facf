"""The worker: everything that talks to Temporal, Ironic, Kubernetes and the receivers of webhooks."""
