"""What is known and what is allowed. Nothing here uses the network."""
