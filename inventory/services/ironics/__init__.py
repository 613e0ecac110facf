"""These services keep an Ironic's record and its status."""
