"""This package wires Ironyard together and ships it: the settings, the commands, the embedded servers and the lab."""
