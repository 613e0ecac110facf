"""These commands are a client of the REST API. They are built from `commands.json`, and never load Django."""
