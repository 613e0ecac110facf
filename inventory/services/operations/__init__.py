"""These services request, cancel, confirm and retry an operation, and record its progress and its end."""
