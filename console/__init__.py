"""How people and programs see the fleet."""
