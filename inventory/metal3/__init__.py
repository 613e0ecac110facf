"""What a BareMetalHost asks for, what Ironyard does about it, and what it reports back. No network."""
