"""These services reconcile the records with what the observer has read from an Ironic."""
