"""The inventory: Ironyard's records, and the rules and services that change them. Nothing here uses the network."""
