"""The lab is a data centre on loopback, with real Ironics, emulated BMCs and simulated machines."""
