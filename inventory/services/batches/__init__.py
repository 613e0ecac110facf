"""These services request one kind of operation for many hosts."""
