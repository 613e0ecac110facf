"""These pages show management clusters and their BareMetalHosts."""
