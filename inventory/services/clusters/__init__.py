"""These services keep a cluster's record, and reserve its hosts."""
