"""This package serves the events websocket."""
