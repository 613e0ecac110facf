"""The events websocket."""
