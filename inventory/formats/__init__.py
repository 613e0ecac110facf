"""Reads and writes inventory files. Reading needs no Django, database or network."""

from inventory.formats.reader import read_file
from inventory.formats.records import HostRecord, Problem, Reading

__all__ = ["HostRecord", "Problem", "Reading", "read_file"]
