"""Workflow definitions. They run in Temporal's sandbox and import no Django."""
