"""These services decide which queued operations and which batch items start next."""
