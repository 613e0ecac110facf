"""These pages show the overview, sites, Ironics and images."""
