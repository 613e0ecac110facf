"""The Metal3 controller's decisions: what to do for a BareMetalHost, and what to report. It uses no network."""
