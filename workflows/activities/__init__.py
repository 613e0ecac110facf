"""This package runs the steps in `workflows.steps` as Temporal activities."""
