"""This package checks an image and its checksum file on their web server."""
