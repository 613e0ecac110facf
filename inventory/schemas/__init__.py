"""The public form of each object. Services check input with it; the API, its schema and events show it."""
