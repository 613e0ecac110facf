"""This package parses and compares the facts of a physical machine. It needs no database."""
