"""A data centre on loopback: real Ironics, emulated BMCs and simulated machines."""
