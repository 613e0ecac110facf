"""The REST API consists of thin views over the inventory's services."""
