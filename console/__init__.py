"""This package serves the fleet to people and programs: the pages, the REST API and the events websocket."""
