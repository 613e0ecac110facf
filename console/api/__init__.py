"""The REST API: thin views over the inventory's services."""
